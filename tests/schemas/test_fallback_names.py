import pytest

from topicstream import Taxonomy


def is_fallback(label, parent_name=None, sibling_names=("Tennis", "Golf")):
    parents = [{"id": "parent", "name": parent_name}] if parent_name else []
    siblings = [{"name": name, "parent": parent_name and "parent"} for name in sibling_names]
    label = {"id": "label", "parent": parent_name and "parent"} | label
    return "label" in Taxonomy(labels=[*parents, *siblings, label]).fallback_ids


@pytest.mark.parametrize(
    "name",
    [
        *("Other", "OTHERS", "other_topics", "Misc.", "Miscellaneous", "Other / Misc", "General & other", "None"),
        *("Everything else", "None of the above", "Uncategorised", "Other (please specify)", "All other enquiries"),
    ],
)
def test_fallback_ids_catch_all_name_is_included(name):
    assert is_fallback({"name": name})


@pytest.mark.parametrize(
    "name",
    [
        *("Other locations", "Miscellaneous politics", "Mother", "Misconduct", "Significant others", "None available"),
        *("General", "General liability", "Off-topic", "Not delivered", "Non-fiction", "Not tennis", "???"),
    ],
)
def test_fallback_ids_other_name_is_omitted(name):
    assert not is_fallback({"name": name})


@pytest.mark.parametrize(
    ("name", "parent_name", "expected"),
    [
        ("Other", "Sports", True),
        ("Other sports", "Sports", True),
        ("Other sport", "Sports", True),
        ("Other sports", "Sport", True),
        ("Sports (other)", "Sports", True),
        ("Other billing issues", "Billing", True),
        ("Other", "Other", True),
        ("Other sports", "Leisure", False),
        ("Other arts", "Ar", False),
    ],
)
def test_fallback_ids_catch_all_may_repeat_parent_name(name, parent_name, expected):
    assert is_fallback({"name": name}, parent_name) == expected


@pytest.mark.parametrize(
    "name", ["Not billing", "Non-billing", "not_billing", "Not about billing", "Not billing-related"]
)
def test_fallback_ids_negation_of_only_sibling_is_included(name):
    assert is_fallback({"name": name}, sibling_names=["Billing"])
    assert not is_fallback({"name": name}, sibling_names=["Delivery"])


def test_fallback_ids_explicit_field_overrides_name():
    assert is_fallback({"name": "Triage", "fallback": True})
    assert not is_fallback({"name": "Other", "fallback": False})


def test_fallback_ids_label_with_threshold_or_children_is_omitted():
    assert not is_fallback({"name": "Other", "threshold": 0.3})
    assert not Taxonomy(labels=["Other", {"name": "Pets", "parent": "Other"}]).fallback_ids
