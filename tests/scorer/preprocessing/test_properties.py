from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.email_forms import DISCLAIMER, EMAIL_FORMS, QUOTED_JOB_REPLY, QUOTED_ORDER, SIGNATURE
from topicstream.scorer.preprocessing.cleaning import clean_text
from topicstream.scorer.preprocessing.content import has_content
from topicstream.scorer.preprocessing.language import is_foreign_label, is_readable

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
FRAGMENTS = [
    *"<>&;\"'\n\r \t`:@\ufffc\ud800\x00",
    *["<div>", "</div>", "<br>", "<style>", "<!--", '<blockquote type="cite">', "&#1114112;", "&#xD800;", "\n> "],
    *["\n-- \n", "Hi,", "Thanks,\n", "On 1 May at 1:00 Al wrote:\n", "From: ", "Forwarded message\n", "http://"],
    *[DISCLAIMER, SIGNATURE, QUOTED_ORDER, QUOTED_JOB_REPLY],
]
WORDS = ["my", "parcel", "best", "thanks", "sent", "from", "confidential", "wrote", "a", "<", ">", "&", "5", "regards"]

arbitrary_texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=25).map("".join)
sentences = st.lists(st.sampled_from(WORDS), max_size=10).map(lambda words: " ".join(["Our", *words, "lamp."]))
plain_texts = st.builds(str.join, st.sampled_from([" ", "\n", "\n\n"]), st.lists(sentences, min_size=1, max_size=5))


@SEEDED
@given(arbitrary_texts)
def test_preprocessing_arbitrary_text_returns_declared_types(text):
    cleaned = clean_text(text)
    assert isinstance(cleaned, str)
    for result in has_content(cleaned), is_readable(cleaned, frozenset({"en"})), is_foreign_label(text, frozenset()):
        assert isinstance(result, bool)


@SEEDED
@given(plain_texts)
def test_clean_text_generated_plain_text_returns_same_object(text):
    assert clean_text(text) is text


@SEEDED
@given(plain_texts, st.sampled_from(list(EMAIL_FORMS)))
def test_clean_text_generated_email_retains_words_and_is_idempotent(text, form_name):
    cleaned = clean_text(EMAIL_FORMS[form_name](text))
    assert cleaned.split() == text.split()
    assert clean_text(cleaned) == cleaned
