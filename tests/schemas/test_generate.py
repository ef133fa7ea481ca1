import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import parse_text_event
from topicstream.schemas.generate import SPECS_DIRECTORY, render_specs
from topicstream.schemas.reasons import REASONS
from topicstream.schemas.taxonomy import parse_taxonomy


def load_validator(schema_name):
    schema = json.loads((SPECS_DIRECTORY / f"{schema_name}.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


COMMANDS_PAGE = Path(__file__).parents[2] / "docs" / "events.md"
TEXT_EVENT_VALIDATOR = load_validator("text-event")
TAXONOMY_VALIDATOR = load_validator("taxonomy")
FIELD_VALUES = st.sampled_from(["a", "é b", "", 7, 0.5, True, None, [], {}, "x" * 257, "x" * 301, "x" * 1001])


def is_accepted(parse_value, document):
    try:
        parse_value(json.dumps(document).encode())
    except InvalidInputError:
        return False
    return True


@pytest.mark.parametrize("filename", render_specs())
def test_render_specs_matches_committed_file(filename):
    expected = render_specs()[filename]
    assert (SPECS_DIRECTORY / filename).read_text() == expected, "Run: python -m topicstream.schemas.generate"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.dictionaries(
        st.sampled_from(["id", "tenant", "text", "metadata", "other"]), FIELD_VALUES | st.just(" \n"), max_size=2
    )
)
def test_text_event_schema_arbitrary_fields_agree_with_parser(overrides):
    event = {"tenant": "acme", "text": "A text."} | overrides
    assert TEXT_EVENT_VALIDATOR.is_valid(event) == is_accepted(parse_text_event, event)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    FIELD_VALUES
    | st.builds(
        lambda field, value: {"name": "A", field: value},
        st.sampled_from(["name", "id", "threshold", "exclude", "typo"]),
        FIELD_VALUES,
    )
    | FIELD_VALUES.map(lambda keyword: {"name": "A", "keywords": [keyword]}),
    st.sampled_from(
        [{}, {}, {"mode": "single"}, {"mode": "one"}, {"max_topics": 0}, {"labels": []}, {"threshold": None}]
        + [{"format_version": version} for version in range(4)]
        + [{"min_confidence": 0.5}, {"min_confidence": 2}, {"max_depth": 1}, {"max_depth": 0}, {"clean_text": False}]
    ),
)
def test_taxonomy_schema_arbitrary_fields_agree_with_parser(label, overrides):
    taxonomy = {"labels": [label]} | overrides
    assert TAXONOMY_VALIDATOR.is_valid(taxonomy) == is_accepted(parse_taxonomy, taxonomy)


def test_docs_json_examples_match_schemas():
    json_blocks = COMMANDS_PAGE.read_text().split("```json")[1:4]
    text_event, taxonomy, topic_event = (json.loads(block.partition("```")[0]) for block in json_blocks)
    TEXT_EVENT_VALIDATOR.validate(text_event)
    TAXONOMY_VALIDATOR.validate(taxonomy)
    load_validator("topic-event").validate(topic_event)
    assert topic_event["taxonomy_version"] == parse_taxonomy(taxonomy).version


def test_docs_reason_table_lists_every_reason():
    page = COMMANDS_PAGE.read_text()
    assert [reason for reason in REASONS if f"| `{reason}` |" not in page] == []
