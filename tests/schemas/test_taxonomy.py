import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicstream import Taxonomy
from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.taxonomy import parse_taxonomy


def test_parse_taxonomy_label_without_id_uses_name():
    taxonomy = parse_taxonomy(b'{"labels": ["Sports", {"name": "Finance"}, {"id": 7, "name": "Tax"}]}')
    assert [(label.id, label.name) for label in taxonomy.labels] == [("Sports",) * 2, ("Finance",) * 2, ("7", "Tax")]


def test_parse_taxonomy_without_rules_uses_defaults():
    taxonomy = parse_taxonomy(b'{"labels": ["Sports"]}')
    assert (taxonomy.mode, taxonomy.max_topics, taxonomy.clean_text) == ("multi", 5, True)
    assert (taxonomy.threshold, taxonomy.min_confidence, taxonomy.max_depth) == (None, None, None)


def test_paths_nested_labels_list_ancestors_root_first():
    taxonomy = Taxonomy(labels=[{"name": "c", "parent": "b"}, "a", {"name": "b", "parent": "a"}])
    assert taxonomy.paths == {"a": (), "b": ("a",), "c": ("a", "b")}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": []}, "0 labels"),
        ({"labels": "abc"}, "labels"),
        ({"labels": ["a"], "treshold": 0.1}, "treshold: unknown field"),
        ({"labels": ["a", {"name": "b", "parnt": "a"}]}, r"labels\[1\].parnt: unknown field"),
        ({"labels": [" "]}, r"labels\[0\].name"),
        ({"labels": ["a", "a"]}, "'a' is used twice"),
        ({"labels": [{"name": "a", "parent": "z"}]}, "'a' has the unknown parent 'z'"),
        ({"labels": [{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}]}, "a > b > a is a cycle"),
        ({"labels": ["a"], "threshold": 50}, "threshold"),
        ({"labels": ["a"], "max_topics": True}, "max_topics"),
        ({"labels": ["a"], "format_version": 3}, "reads version 2, not 3"),
        ({"labels": ["a"], "min_confidence": 1.5}, "min_confidence"),
        ({"labels": ["a"], "max_depth": 0}, "max_depth"),
        ({"labels": [{"name": "a", "exclude": [" "]}]}, r"labels\[0\].exclude"),
        ({"labels": [{"name": "a", "exclude": ["b"] * (limits.MAX_EXAMPLES + 1)}]}, str(limits.MAX_EXAMPLES)),
        ({"labels": [{"name": "a", "fallback": True}, {"name": "b", "parent": "a"}]}, "'a' has children"),
        ({"labels": ["a" * (limits.MAX_NAME_CHARS + 1)]}, str(limits.MAX_NAME_CHARS)),
        ({"labels": ["a"] * (limits.MAX_LABELS + 1)}, f"{limits.MAX_LABELS:,}"),
        ({"labels": ["0", *({"name": str(depth + 1), "parent": str(depth)} for depth in range(40))]}, "32 levels"),
        (["a"], "must be an object"),
    ],
)
def test_parse_taxonomy_invalid_fields_report_cause(fields, message):
    with pytest.raises(InvalidInputError, match=message) as error_info:
        parse_taxonomy(orjson.dumps(fields))
    assert error_info.value.reason == "invalid_taxonomy"


def test_version_explicit_defaults_keep_hash():
    explicit = parse_taxonomy(b'{"mode": "multi", "labels": [{"id": "a", "name": "a", "keywords": []}]}')
    assert explicit.version == parse_taxonomy(b'{"labels": ["a"]}').version


def test_version_changed_threshold_changes_hash():
    taxonomy = parse_taxonomy(b'{"labels": ["a"]}')
    assert taxonomy.version != taxonomy.model_copy(update={"threshold": 0.6}).version


def test_parse_taxonomy_stored_format_1_keeps_version_and_unsets_default_threshold():
    stored = (
        b'{"format_version":1,"mode":"multi","threshold":0.5,"max_topics":5,'
        b'"labels":[{"name":"a","id":"a"},{"name":"b","id":"b","parent":"a","threshold":1.0}]}'
    )
    taxonomy = parse_taxonomy(stored)
    assert (taxonomy.format_version, taxonomy.threshold, taxonomy.labels[1].threshold) == (2, None, 1)
    assert taxonomy.version == parse_taxonomy(taxonomy.to_json()).version == "bd8cfcc5a8f0ef2b"


def test_parse_taxonomy_format_1_keeps_written_thresholds():
    taxonomy = parse_taxonomy({"format_version": 1, "threshold": 0.6, "labels": [{"name": "a", "threshold": 0.5}]})
    assert (taxonomy.threshold, taxonomy.labels[0].threshold) == (0.6, 0.5)


def test_parse_taxonomy_format_1_does_not_modify_argument():
    fields = {"format_version": 1, "threshold": 0.5, "labels": ["a"]}
    parse_taxonomy(fields)
    assert fields == {"format_version": 1, "threshold": 0.5, "labels": ["a"]}


@pytest.mark.parametrize("version_field", [{}, {"format_version": 2}])
def test_parse_taxonomy_explicit_threshold_of_half_survives_storage(version_field):
    taxonomy = parse_taxonomy({"labels": ["a"], "threshold": 0.5} | version_field)
    assert parse_taxonomy(taxonomy.to_json()).threshold == 0.5


def test_version_each_field_changes_hash():
    variants = [
        {},
        {"threshold": 0.5},
        {"threshold": 0},
        {"min_confidence": 0.5},
        {"min_confidence": 0},
        {"max_depth": 1},
        {"clean_text": False},
        {"labels": [{"name": "a", "exclude": ["b"]}]},
        {"labels": [{"name": "a", "fallback": True}]},
        {"labels": [{"name": "a", "fallback": False}]},
    ]
    assert len({parse_taxonomy({"labels": ["a"]} | fields).version for fields in variants}) == len(variants)


@pytest.mark.parametrize(
    ("taxonomy_fields", "label_fields", "expected"),
    [
        ({}, {}, (0, 0.4)),
        ({"min_confidence": 0.8}, {}, (0, 0.8)),
        ({"min_confidence": 0}, {}, (0, 0)),
        ({"threshold": 0.5}, {}, (0.5, 0)),
        ({"threshold": 0}, {}, (0, 0)),
        ({"threshold": 0.5}, {"threshold": 0}, (0, 0)),
        ({}, {"threshold": 0.7}, (0.7, 0)),
        ({"threshold": 0.5, "min_confidence": 0.8}, {"threshold": 0.7}, (0.7, 0.8)),
        ({"mode": "single", "threshold": 0.9}, {}, (0, 0.4)),
        ({"mode": "single"}, {"threshold": 0.7}, (0.7, 0)),
        ({"mode": "single", "tuned": {"model": "m", "labels": {}}}, {"threshold": 0.7}, (0, 0.4)),
        ({"mode": "single", "tuned": {"model": "m", "labels": {}, "supervised": False}}, {"threshold": 0.7}, (0.7, 0)),
        ({"threshold": 0.5, "min_confidence": 0.8}, {"fallback": True}, (0, 0)),
        ({}, {"fallback": True, "threshold": 0.1}, (0.1, 0)),
    ],
)
def test_get_criteria_returns_min_score_and_min_confidence(taxonomy_fields, label_fields, expected):
    taxonomy = Taxonomy(labels=[{"name": "a"} | label_fields], **taxonomy_fields)
    assert taxonomy.get_criteria(taxonomy.labels[0], default_min_confidence=0.4) == expected


PROBABILITIES = st.sampled_from([None, 0, 0.5, 1]) | st.floats(0, 1)
LABEL_FIELDS = {
    "exclude": st.lists(st.sampled_from(["refunds", "Où est-il ?"]), max_size=2),
    "fallback": st.none() | st.booleans(),
    "threshold": PROBABILITIES,
}
TAXONOMY_FIELDS = {
    "format_version": st.sampled_from([1, 2]),
    "mode": st.sampled_from(["multi", "single"]),
    "threshold": PROBABILITIES,
    "min_confidence": PROBABILITIES,
    "max_depth": st.none() | st.integers(1, limits.MAX_LABEL_DEPTH),
    "clean_text": st.booleans(),
}


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.fixed_dictionaries({}, optional=LABEL_FIELDS), st.fixed_dictionaries({}, optional=TAXONOMY_FIELDS))
def test_to_json_arbitrary_fields_round_trip(label_fields, taxonomy_fields):
    taxonomy = parse_taxonomy({"labels": ["a", {"name": "Other", "parent": "a"} | label_fields]} | taxonomy_fields)
    for restored in (parse_taxonomy(taxonomy.to_json()), taxonomy.model_copy()):
        assert restored.model_dump() == taxonomy.model_dump()
        assert (restored.version, restored.fallback_ids) == (taxonomy.version, taxonomy.fallback_ids)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text(min_size=1).filter(str.split).map(lambda name: f"x{name}x"), min_size=1, unique=True))
def test_to_json_arbitrary_names_round_trip(names):
    assert [label.name for label in parse_taxonomy(Taxonomy(labels=names).to_json()).labels] == names
