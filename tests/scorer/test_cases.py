"""The default output of the bundled models on texts and labels as people write them. The cases are model-labelled."""

from functools import cache
from pathlib import Path

import pytest

from tests.support.email_forms import DISCLAIMER, EMAIL_FORMS, SIGNATURE, WRAPPED_DISCLAIMER
from topicstream import Classifier, Taxonomy, read_taxonomy
from topicstream.scorer.model_names import CASCADE_MODEL, FAST_MODEL, PAIR_MODEL

pytestmark = pytest.mark.download


def build_tree(*outline, **taxonomy_fields):
    """Return a taxonomy from `outline`, whose items are a root's name or a tuple of a root's and its children's names.

    A child's id is `Root > Child`.
    """
    labels = []
    for root, *children in ((item,) if isinstance(item, str) else item for item in outline):
        labels += [root, *({"id": f"{root} > {child}", "name": child, "parent": root} for child in children)]
    return Taxonomy(labels=labels, **taxonomy_fields)


EXAMPLE_LABELS = read_taxonomy(Path(__file__).parents[2] / "examples" / "topics.csv").labels
# The example's `shipping` label duplicates `delivery` in order to demonstrate `taxonomy check`.
TICKETS = Taxonomy(labels=[label for label in EXAMPLE_LABELS if label.id != "shipping"])
SMALL_SPORTS = build_tree(("Sports", "Tennis", "Football"), "Finance")
# Like an advertising taxonomy: a wide tree whose siblings are near-synonyms.
CONTENT = build_tree(
    ("Sports", "Baseball", "College Baseball", "Softball", "Fantasy Sports", "Cricket", "Basketball", "Ice Hockey"),
    ("Cars", "Car Safety", "Breakdown Cover", "Convertibles", "Classic Cars", "Car Insurance"),
    ("Celebrities", "Celebrity Deaths", "Celebrity Weddings", "Celebrity Scandals"),
    ("Food", "Baking", "Barbecue", "Desserts", "Vegan Food", "Wine"),
    ("Money", "Mortgages", "Credit Cards", "Pensions", "Stock Market", "Income Tax"),
    ("Celebrations", "Birthdays", "Anniversaries", "Graduations"),
    ("Internet", "Search Engines", "Social Networks", "Web Hosting"),
    "Disasters",
    "Politics",
)
# Like a news taxonomy: three levels of lower-case names with definitions.
NEWS = Taxonomy(
    labels=[
        {"name": name, "parent": parent, "description": description}
        for name, parent, description in [
            ("sport", None, "Physical contests and the people who take part in them"),
            ("team sport", "sport", "Sports that are played between two sides"),
            ("baseball", "team sport", "Two teams of nine hit a pitched ball and run around four bases"),
            ("indoor baseball", "team sport", "Baseball that is played in a hall with a soft ball"),
            ("softball", "team sport", "A bat-and-ball game with a large ball that is pitched underarm"),
            ("cricket", "team sport", "Two teams of eleven bat and bowl on a pitch with wickets"),
            ("volleyball", "team sport", "Two teams hit a ball over a high net with their hands"),
            ("martial art", "sport", "Systems of combat that are practised as sports"),
            ("kendo", "martial art", "Japanese fencing with bamboo swords"),
            ("judo", "martial art", "A contest of throws and holds"),
            ("disaster", None, "Events that cause serious damage or loss of life"),
            ("natural disaster", "disaster", "Disasters that people did not cause"),
            ("avalanche", "natural disaster", "A mass of snow that slides down a mountain"),
            ("earthquake", "natural disaster", "Shaking of the ground"),
            ("flood", "natural disaster", "Water that covers land which is usually dry"),
            ("economy", None, "Production, trade and money"),
            ("inflation", "economy", "A general rise in prices"),
            ("unemployment", "economy", "The number of people without work"),
        ]
    ]
)
SUPPORT_NAMES = ["Billing", "Delivery", "Login and passwords", "Software bugs"]
CHANNELS = build_tree(*((root, "Login problems", "Payment errors", "Other") for root in ("Mobile app", "Website")))
POSSESSIONS = build_tree(*((root, "Repairs", "Insurance") for root in ("Cars", "Houses")))
GENERAL_NAMES = ["Sports", "Weather", "Entertainment", "Travel"]

DOUBLE_CHARGE = "My card was charged twice for the same invoice."
MISSING_REFUND = "I sent the shoes back two weeks ago and still have no refund."
FORGOTTEN_PASSWORD = "I forgot my password and the reset email never comes."
SIGNED_OUT = "I keep getting signed out every few minutes."
WRONG_INVOICE = "The invoice shows the wrong company address and VAT number."
BASEBALL_STORY = "The shortstop hit two home runs as the Mariners beat the Angels 6-2 on Tuesday."

load_classifier = cache(Classifier)


def classify_text(text, taxonomy, model_name=FAST_MODEL):
    """Return the result for `text`, its topics' ids, and the best labels' values for an assertion message."""
    [result], [scores], [confidences] = load_classifier(model_name).classify_with_scores([text], taxonomy)
    values = [
        f"{taxonomy.labels[index].id}: score {scores[index]:.2f}, confidence {confidences[index]:.2f}"
        for index in (-scores).argsort()[:5]
    ]
    return result, [topic.id for topic in result.topics], f"flags {result.flags}; {'; '.join(values)}"


def assert_topics(text, taxonomy, expected_ids, model_name=FAST_MODEL):
    """Assert that the topics of `text` are exactly `expected_ids` and their ancestors, and that it has no flag."""
    result, topic_ids, message = classify_text(text, taxonomy, model_name)
    ancestor_ids = [ancestor_id for label_id in expected_ids for ancestor_id in taxonomy.paths[label_id]]
    assert (set(topic_ids), result.flags) == ({*expected_ids, *ancestor_ids}, []), message


def assert_flagged(text, taxonomy, expected_flag, model_name=FAST_MODEL):
    result, topic_ids, message = classify_text(text, taxonomy, model_name)
    assert (topic_ids, result.flags) == ([], [expected_flag]), message


@pytest.mark.parametrize(
    ("form_name", "ticket", "expected_id"),
    [
        ("greeting", SIGNED_OUT, "login"),
        ("recruiter_signature", "My package went to the wrong pickup point.", "delivery"),
        ("disclaimer", SIGNED_OUT, "login"),
        ("quoted_job", WRONG_INVOICE, "billing"),
        ("quoted_order", FORGOTTEN_PASSWORD, "login"),
        ("gmail_html", MISSING_REFUND, "refunds"),
        ("outlook_html", MISSING_REFUND, "refunds"),
        ("outlook_html_large_css", DOUBLE_CHARGE, "billing"),
        ("url", FORGOTTEN_PASSWORD, "login"),
        ("signature_and_disclaimer", WRONG_INVOICE, "billing"),
    ],
)
def test_classify_ticket_in_email_form_returns_expected_topic_first(form_name, ticket, expected_id):
    result, topic_ids, message = classify_text(EMAIL_FORMS[form_name](ticket), TICKETS)
    assert (topic_ids[:1], result.flags) == ([expected_id], []), message
    assert topic_ids == classify_text(ticket, TICKETS)[1]


@pytest.mark.parametrize(
    ("text", "expected_id"),
    [
        (
            "Morning all,\n\nThe courier left my parcel in the rain and it is ruined.\n\nAll the best,\nRobin Sample\n"
            "Head of Billing and Payments\nExample GmbH\nTel. +49 30 0000000",
            "delivery",
        ),
        (
            "<table width='600'><tr><td style='padding:8px;font:14px Arial'><span>My password no longer works&nbsp;and "
            "I can&#39;t log in.</span></td></tr></table><script>trackDelivery('parcel')</script>",
            "login",
        ),
        (
            "The app crashes as soon as I tap the menu.\n\nLe 6 janv. 2027 à 10:15, Shop <help@example.com> a écrit :\n"
            "> Your refund of 20 euros was sent to your card.\n> The invoice is attached.",
            "bugs",
        ),
        (
            "Begin forwarded message:\n\nFrom: Robin Sample <robin@example.org>\nSubject: Hello\nDate: 6 January 2027\n"
            "To: info@example.com\n\nI would like to apply for the warehouse job, and my CV is attached.",
            "careers",
        ),
    ],
    ids=["signature", "html_table", "french_reply_header", "forward"],
)
def test_classify_other_email_forms_returns_only_topic_of_message(text, expected_id):
    assert_topics(text, TICKETS, [expected_id])


@pytest.mark.parametrize(
    "text",
    [
        "thanks",
        "test",
        "asdf",
        "Please call me",
        "Sent from my iPhone",
        "I am out of the office until Monday with limited access to e-mail.",
        "URGENT!!!",
        "Please close this ticket.",
        pytest.param(DISCLAIMER, id="disclaimer"),
        pytest.param(SIGNATURE, id="signature"),
        "Thank you so much!",
        "ok great, cheers",
        "Hello??",
        "Any news on this?",
        "Could somebody ring me back this afternoon?",
        "<div><p>Thanks!</p><p>&nbsp;</p></div>",
        pytest.param(WRAPPED_DISCLAIMER, id="wrapped_disclaimer"),
    ],
)
def test_classify_message_without_content_flags_no_content(text):
    assert_flagged(text, TICKETS, "no_content")


@pytest.mark.parametrize("text", ["thanks", "nan", "N/A", "null"])
@pytest.mark.parametrize("taxonomy", [CONTENT, NEWS], ids=["content", "news"])
def test_classify_placeholder_with_tree_flags_no_content(text, taxonomy):
    assert_flagged(text, taxonomy, "no_content")


@pytest.mark.parametrize(
    ("text", "expected_id"),
    [("Refund please", "refunds"), ("Cannot log in", "login"), ("Thanks, but where is my parcel?", "delivery")],
)
def test_classify_short_message_with_content_returns_topic(text, expected_id):
    assert_topics(text, TICKETS, [expected_id])


@pytest.mark.parametrize(
    "text",
    [
        "Me han cobrado dos veces la misma factura.",
        "Mi paquete no ha llegado todavía.",
        "J'ai été débité deux fois pour la même facture.",
        "Mon colis n'est toujours pas arrivé.",
        "L'application plante dès que j'ouvre le panier.",
        "Die Rechnung wurde zweimal abgebucht.",
        "Mein Paket ist immer noch nicht angekommen.",
        "Die App stürzt beim Öffnen des Warenkorbs ab.",
        "Non riesco ad accedere al mio account da ieri sera.",
        "Ik heb mijn geld nog steeds niet teruggekregen.",
        "Aplikacja zamyka się zaraz po uruchomieniu.",
        "<p>A minha encomenda chegou danificada.</p>",
    ],
)
def test_classify_foreign_text_in_latin_script_flags_unreadable(text):
    assert_flagged(text, TICKETS, "unreadable")


def test_classify_english_text_with_foreign_names_returns_topic():
    assert_topics("The parcel for José Müller in São Paulo has not arrived.", TICKETS, ["delivery"])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            "Mon colis n'est toujours pas arrivé.",
            ["Facturation", "Remboursements", "Livraison", "Connexion et mots de passe", "Bogues logiciels"],
        ),
        ("Ich habe mein Passwort vergessen.", ["Rechnung", "Versand", "Anmeldung und Passwort"]),
        ("Quiero que me devuelvan el dinero del pedido.", ["Facturación", "Reembolsos", "Envíos"]),
    ],
)
def test_classify_foreign_text_with_foreign_labels_flags_unreadable(text, names):
    assert_flagged(text, Taxonomy(labels=names), "unreadable")


@pytest.mark.parametrize(
    ("text", "taxonomy", "expected_id"),
    [
        (BASEBALL_STORY, CONTENT, "Sports > Baseball"),
        (BASEBALL_STORY, NEWS, "baseball"),
        ("A bus crash on a mountain road killed seven people and injured twenty.", CONTENT, "Disasters"),
        ("The point guard scored 41 points and sank a three-pointer at the buzzer.", CONTENT, "Sports > Basketball"),
        ("The goalie stopped 38 shots and the puck went in on a power play.", CONTENT, "Sports > Ice Hockey"),
        ("Lenders raised their fixed rates for first-time home buyers.", CONTENT, "Money > Mortgages"),
        ("The bowler took five wickets on the last day of the Test match.", NEWS, "cricket"),
        ("A magnitude 7 tremor toppled buildings across the city.", NEWS, "earthquake"),
        ("She won the Wimbledon final in straight sets.", SMALL_SPORTS, "Sports > Tennis"),
        ("The striker scored twice in the cup final.", SMALL_SPORTS, "Sports > Football"),
    ],
)
def test_classify_text_with_similar_siblings_returns_one_branch(text, taxonomy, expected_id):
    assert_topics(text, taxonomy, [expected_id])


@pytest.mark.parametrize(
    "text",
    [
        "The swimmer broke the 200m butterfly record.",
        "The government wants more people to take up a sport.",
        "He won the marathon in just over two hours.",
        "The gymnast took gold on the balance beam.",
    ],
)
def test_classify_text_that_fits_no_child_returns_parent_alone(text):
    assert_topics(text, SMALL_SPORTS, ["Sports"])


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        (FORGOTTEN_PASSWORD, ["login"]),
        (DOUBLE_CHARGE, ["billing"]),
        (MISSING_REFUND, ["refunds"]),
        ("The screen goes blank and an error appears when I save.", ["bugs"]),
        ("My parcel is a week late.", ["delivery"]),
        ("Are you hiring drivers? I would like to send my CV.", ["careers"]),
        (
            "The parcel arrived damaged, and I also cannot log in because my password is rejected.",
            ["login", "delivery"],
        ),
        ("Astronomers found water on a distant planet.", []),
        ("How long should I boil an egg?", []),
    ],
)
def test_classify_ticket_returns_exactly_its_topics(text, expected_ids):
    assert_topics(text, TICKETS, expected_ids)


@pytest.mark.parametrize("names", [["Travel"], ["Travel", "Music"], ["Travel", "Music", "Sports"]])
def test_classify_off_topic_text_with_few_labels_returns_no_topic(names):
    assert_topics("The insurer rejected my claim for the burst pipe.", Taxonomy(labels=names), [])


STACK_TRACES = {
    "python": 'Traceback (most recent call last):\n  File "/app/billing/views.py", line 88, in checkout\n'
    "    total = cart.total()\nAttributeError: 'NoneType' object has no attribute 'total'",
    "java": 'Exception in thread "main" java.lang.NullPointerException\n\tat com.example.Basket.open(Basket.java:41)\n'
    "\tat com.example.Main.main(Main.java:9)",
    "javascript": "Uncaught TypeError: Cannot read properties of undefined (reading 'map')\n"
    "    at render (app.js:120:17)",
}


@pytest.mark.parametrize("language", STACK_TRACES)
def test_classify_stack_trace_is_neither_cleaned_nor_flagged(language):
    texts, classifier = [STACK_TRACES[language]], load_classifier(FAST_MODEL)
    [result], scores, _ = classifier.classify_with_scores(texts, TICKETS)
    assert result.flags == []
    assert scores == pytest.approx(classifier.scores(texts, TICKETS.model_copy(update={"clean_text": False})), abs=0.01)


def test_classify_java_stack_trace_returns_software_bugs():
    assert_topics(STACK_TRACES["java"], TICKETS, ["bugs"])


NEGATIVE_DEFINITIONS = [
    (
        {"name": "Technical support", "description": "Not billing, invoices or payments"},
        DOUBLE_CHARGE,
        "I need technical help to install the printer driver.",
    ),
    (
        {"name": "Billing", "description": "Invoices and charges. Not refunds or returns."},
        MISSING_REFUND,
        DOUBLE_CHARGE,
    ),
    (
        {"name": "Travel", "description": "Trips and holidays, excluding insurance claims"},
        "The insurer rejected my claim for the burst pipe.",
        "We are planning a two-week holiday in Portugal.",
    ),
    (
        {"name": "Billing", "exclude": ["refunds", "I want my money back."]},
        "Please refund my last payment.",
        DOUBLE_CHARGE,
    ),
    (
        {"name": "Sports", "exclude": ["video games"]},
        "The new football video game for PlayStation has better graphics.",
        "The striker scored twice in the cup final.",
    ),
]


@pytest.mark.parametrize(("label", "excluded_text", "included_text"), NEGATIVE_DEFINITIONS)
def test_classify_negative_definition_rejects_only_excluded_text(label, excluded_text, included_text):
    taxonomy = Taxonomy(labels=[label])
    assert_topics(excluded_text, taxonomy, [])
    assert_topics(included_text, taxonomy, [label["name"]])


@pytest.mark.parametrize(
    ("text", "names", "expected_id"),
    [
        (DOUBLE_CHARGE, ["Billing", "Not billing"], "Billing"),
        ("The app crashes whenever I open the basket.", ["Billing", "Not billing"], "Not billing"),
        ("The striker scored twice in the cup final.", ["Non-sports", "Sports"], "Sports"),
        ("Bond yields fell.", ["Non-sports", "Sports"], "Non-sports"),
    ],
)
def test_classify_negative_label_is_complement_of_sibling(text, names, expected_id):
    assert_topics(text, Taxonomy(labels=names), [expected_id])


@pytest.mark.parametrize("mode", ["multi", "single"])
@pytest.mark.parametrize(
    ("text", "fallback_name", "expected_id"),
    [
        ("Who designed your logo?", "Other", "Other"),
        ("Is the cake gluten free?", "Other", "Other"),
        ("Do you sponsor local choirs?", "Miscellaneous", "Miscellaneous"),
        ("What is the wingspan of an albatross?", "None of the above", "None of the above"),
        (DOUBLE_CHARGE, "Other", "Billing"),
        ("The other password does not work either.", "Other", "Login and passwords"),
    ],
)
def test_classify_fallback_label_is_topic_only_if_no_sibling_fits(text, fallback_name, expected_id, mode):
    assert_topics(text, Taxonomy(labels=[*SUPPORT_NAMES, fallback_name], mode=mode), [expected_id])


@pytest.mark.parametrize(
    ("text", "expected_id"),
    [
        ("The gymnast took gold on the balance beam.", "Sports > Other"),
        ("She won the Wimbledon final in straight sets.", "Sports > Tennis"),
        ("Knead the dough and leave it to rise overnight.", "Other"),
    ],
)
def test_classify_nested_fallback_label_requires_its_parent(text, expected_id):
    assert_topics(text, build_tree(("Sports", "Tennis", "Football", "Other"), "Finance", "Other"), [expected_id])


@pytest.mark.parametrize(
    ("text", "taxonomy", "expected_id"),
    [
        ("I cannot log in to the Android app on my phone.", CHANNELS, "Mobile app > Login problems"),
        ("The login page of your website rejects my password.", CHANNELS, "Website > Login problems"),
        ("The mechanic replaced the clutch and the brake pads.", POSSESSIONS, "Cars > Repairs"),
        ("Does my home insurance policy cover the garden shed?", POSSESSIONS, "Houses > Insurance"),
    ],
)
def test_classify_children_with_same_name_returns_one_under_matching_parent(text, taxonomy, expected_id):
    assert_topics(text, taxonomy, [expected_id])


@pytest.mark.parametrize(("max_depth", "expected_id"), [(1, "sport"), (2, "team sport"), (3, "baseball")])
def test_classify_max_depth_returns_ancestor_at_that_level(max_depth, expected_id):
    taxonomy = NEWS.model_copy(update={"max_depth": max_depth})
    assert_topics(BASEBALL_STORY, taxonomy, [expected_id])
    _, topic_ids, message = classify_text(BASEBALL_STORY, taxonomy.model_copy(update={"mode": "single"}))
    assert topic_ids == [expected_id], message


@pytest.mark.parametrize(
    ("text", "expected_flag"),
    [
        ("今天天气很好", "unreadable"),
        ("Завтра будет сильный дождь.", "unreadable"),
        ("Morgen soll es den ganzen Tag regnen.", "unreadable"),
        ("thanks", "no_content"),
    ],
)
def test_classify_flagged_text_in_single_mode_returns_no_topic(text, expected_flag):
    assert_flagged(text, Taxonomy(labels=GENERAL_NAMES, mode="single"), expected_flag)


@pytest.mark.parametrize(("threshold", "expected_id"), [(1.0, "Delivery"), (0.5, "Refunds")])
@pytest.mark.parametrize("text", ["Refund please", "I would like my money back."])
def test_classify_single_mode_applies_label_threshold(text, threshold, expected_id):
    taxonomy = Taxonomy(labels=[{"name": "Refunds", "threshold": threshold}, "Delivery"], mode="single")
    assert_topics(text, taxonomy, [expected_id])


@pytest.mark.parametrize(
    ("text", "expected_ids"),
    [
        ("The shop will be closed for repairs and the weather may delay reopening.", []),
        ("The weather forecast is for heavy rain, strong winds and falling temperatures.", ["Weather"]),
    ],
)
def test_classify_single_mode_applies_min_confidence(text, expected_ids):
    assert_topics(text, Taxonomy(labels=GENERAL_NAMES, mode="single", min_confidence=0.9), expected_ids)


def test_classify_cascade_children_with_same_name_returns_one_under_matching_parent():
    assert_topics(
        "The mechanic replaced the clutch and the brake pads.", POSSESSIONS, ["Cars > Repairs"], CASCADE_MODEL
    )


@pytest.mark.parametrize("model_name", [PAIR_MODEL, CASCADE_MODEL])
class TestSlowModels:
    @pytest.mark.parametrize(
        ("text", "taxonomy", "expected_ids"),
        [
            pytest.param(EMAIL_FORMS["outlook_html"](MISSING_REFUND), TICKETS, ["refunds"], id="outlook_html"),
            pytest.param(EMAIL_FORMS["quoted_order"](FORGOTTEN_PASSWORD), TICKETS, ["login"], id="quoted_order"),
            pytest.param("How long should I boil an egg?", TICKETS, [], id="off_topic"),
            pytest.param(BASEBALL_STORY, NEWS, ["baseball"], id="siblings"),
            pytest.param("The swimmer broke the 200m butterfly record.", SMALL_SPORTS, ["Sports"], id="parent_alone"),
            pytest.param("Is the cake gluten free?", build_tree(*SUPPORT_NAMES, "Other"), ["Other"], id="fallback"),
            pytest.param(DOUBLE_CHARGE, build_tree("Billing", "Not billing"), ["Billing"], id="negative_label"),
            pytest.param(DOUBLE_CHARGE, Taxonomy(labels=[NEGATIVE_DEFINITIONS[0][0]]), [], id="negative_definition"),
        ],
    )
    def test_classify_returns_expected_topics(self, model_name, text, taxonomy, expected_ids):
        assert_topics(text, taxonomy, expected_ids, model_name)

    @pytest.mark.parametrize(
        ("text", "expected_flag"), [("thanks", "no_content"), ("Mi paquete no ha llegado todavía.", "unreadable")]
    )
    def test_classify_flagged_text_returns_no_topic(self, model_name, text, expected_flag):
        assert_flagged(text, TICKETS, expected_flag, model_name)
