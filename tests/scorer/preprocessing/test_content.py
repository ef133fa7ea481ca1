import pytest

from topicstream.scorer.preprocessing.content import has_content


@pytest.mark.parametrize(
    "text",
    [
        *["", "???", "12345", "👍", "thanks", "test", "asdf", "nan", "URGENT!!!", "heyyyy", "N/A", "Thanks, Dana!"],
        "Please call me",
        "Please close this ticket.",
        "Any update on this?",
        "I am out of the office until Monday with limited access to e-mail.",
        "I'm on annual leave until 12 March. For urgent matters please contact Sam Sample.",
        "We have received your request and will respond within 2 business days.",
        "Thank you so much for your help, have a great weekend",
    ],
)
def test_has_content_message_without_topic_returns_false(text):
    assert not has_content(text)


@pytest.mark.parametrize(
    "text",
    [
        *["rain", "refund", "Baseball", "Oreo", "IT", "PS5", "401k", "property", "email", "checking", "Hello Kitty"],
        *["cancel order", "where is my card", "talk to an agent", "error 500", "blood test", "call me a taxi"],
        *["Wo ist mein Paket?", "今天天气很好", "मेरा ऑर्डर"],
        "Thanks, but I can't get in",
        "Sorry, I did not get the email",
        "Please close my account.",
        "Please call me about the invoice",
        "Please do not call me",
        "How do I set an out of office reply?",
        "I will be on sick leave tomorrow",
        "Why do you need to know so much about me",
    ],
)
def test_has_content_message_with_topic_returns_true(text):
    assert has_content(text)
