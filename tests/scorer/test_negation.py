import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicstream.schemas import limits
from topicstream.scorer.negation import parse_description


@pytest.mark.parametrize(
    ("description", "positive_text", "exclusions"),
    [
        ("Not billing, invoices or payments", "", "billing|invoices|payments"),
        ("Invoices and charges. Not refunds or returns.", "Invoices and charges", "refunds|returns"),
        ("Invoices and charges. NOT refunds. Also receipts.", "Invoices and charges. Also receipts", "refunds"),
        ("Invoices; not refunds", "Invoices", "refunds"),
        ("Invoices, not refunds", "Invoices", "refunds"),
        ("Invoices - not refunds", "Invoices", "refunds"),
        ("Invoices (not refunds) and receipts", "Invoices. and receipts", "refunds"),
        ("Team sports, but not football", "Team sports", "football"),
        ("Team sports. Not curling, football or rugby.", "Team sports", "curling|football|rugby"),
        ("Hardware. Not printing problems.", "Hardware", "printing problems"),
        ("Payments. Not failed payments.", "Payments", "failed payments"),
        ("Returns. Not late or lost parcels.", "Returns", "late parcels|lost parcels"),
        ("A new idea, not a bug report", "A new idea", "bug report"),
        ("Not refunds but exchanges", "exchanges", "refunds"),
        ("Vehicles, excluding trucks, buses and vans", "Vehicles", "trucks|buses|vans"),
        ("Vehicles excl. trucks", "Vehicles", "trucks"),
        ("Legal matters except terms and conditions", "Legal matters", "terms and conditions"),
        ("All sports, except for golf, at any level", "All sports, at any level", "golf"),
        ("Pets other than cats or dogs", "Pets", "cats|dogs"),
        ("Fruit other than citrus, such as apples", "Fruit", "citrus"),
        ("Anything but billing", "", "billing"),
        ("Everything except billing", "", "billing"),
        ("Advisers, as opposed to stock dealers", "Advisers", "stock dealers"),
        ("Machinery. Does not include civil engineering.", "Machinery", "civil engineering"),
        ("Machinery, but doesn’t cover repairs", "Machinery", "repairs"),
        ("Charges. This category excludes refunds.", "Charges", "refunds"),
        ("Charges. Do not use this label for refunds.", "Charges", "refunds"),
        ("Charges. Not for questions about refunds.", "Charges", "questions about refunds"),
        ("Charges. Refunds are not included.", "Charges", "refunds"),
        ("Refunds do not belong here", "", "Refunds"),
        ("Charges. For refunds, use Returns.", "Charges", "refunds"),
        ("Charges. Not refunds (see Returns).", "Charges", "refunds"),
        ("Charges. Not refunds, which go to Returns.", "Charges", "refunds"),
        ("Charges\nExcludes:\n- refunds\n- gift cards\nAlso receipts", "Charges. Also receipts", "refunds|gift cards"),
        ("Parcel not delivered. Not refunds.", "Parcel not delivered", "refunds"),
    ],
)
def test_parse_description_negated_clause_becomes_exclusions(description, positive_text, exclusions):
    parsed = parse_description(description)
    assert (parsed.positive_text, "|".join(parsed.exclusions).lower()) == (positive_text, exclusions.lower())


@pytest.mark.parametrize(
    "description",
    [
        "",
        "Invoices, charges and payment methods",
        "Parcel not delivered",
        "Not able to log in",
        "Not receiving e-mails",
        "Not syncing contacts",
        "Not heating, not draining or leaking",
        "Oven faults. Not heating.",
        "Not shipping to my country",
        "Not as described",
        "Not the right size",
        "Not what I ordered",
        "Not enough storage",
        "Not compatible with my phone",
        "Not interested",
        "Not a member yet",
        "Not for sale",
        "The food is cold, not fresh",
        "Paid but not delivered",
        "Charged twice, not once",
        "It works on Wi-Fi but not mobile data",
        "Everything works except the camera",
        "Payment did not go through",
        "Fees, including but not limited to overdrafts",
        "Not only invoices but also receipts",
        "Covers not just invoices, but receipts too",
        "The invoice does not include VAT",
        "The policy excludes flood damage",
        "Batteries are not included",
        "Someone other than the owner used the card",
        "Delivered to an address other than mine",
        "Excluding files from a backup",
        "Questions about excluding files",
        "For beginners, see the first steps",
        "Not-for-profit organisations",
        "No signal",
        "Notifications and exceptions",
    ],
)
def test_parse_description_symptom_or_idiom_is_unchanged(description):
    assert parse_description(description) == (description, ())


def test_parse_description_long_list_is_merged_without_loss():
    items = [f"part{index}" for index in range(400)]
    exclusions = parse_description(f"Excluding {', '.join(items)}").exclusions
    assert len(exclusions) <= limits.MAX_EXAMPLES
    assert ", ".join(exclusions).split(", ") == items


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(["not", "except", "excludes", "but", "or", "for", "use", "refunds", *",.:()-\n"])))
def test_parse_description_arbitrary_tokens_give_unchanged_text_or_non_blank_exclusions(tokens):
    description = " ".join(tokens)
    positive_text, exclusions = parse_description(description)
    assert len(positive_text.split()) < len(tokens) if exclusions else positive_text == description
    assert all(any(map(str.isalpha, exclusion)) for exclusion in exclusions)
