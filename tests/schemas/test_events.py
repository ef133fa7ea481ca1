import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import Result, TextEvent, Topic, parse_text_event, serialize_topic_event

RESULT = Result([Topic("fin", "Finance", 0.93, ["biz"], 0.88)], "5d41402a", "model@1", ["truncated"])
SEEDED_SETTINGS = settings(max_examples=300, derandomize=True, database=None, deadline=None)
JSON_NUMBERS = st.builds(
    "{}{}{}".format,
    st.integers(-(10**40), 10**40),
    st.just("") | st.text("0123456789", min_size=1, max_size=40).map(".{}".format),
    st.just("") | st.integers(-99, 99).map("e{}".format),
)


def build_record(**fields):
    return json.dumps({"tenant": "acme", "text": "Rain."} | fields).encode()


def build_record_with_raw_field(field_json, field="metadata"):
    return b'{"tenant": "acme", "text": "Rain.", "%s": %s}' % (field.encode(), field_json)


def build_nested_record(depth, field="metadata"):
    """Build a record whose nesting `depth` includes its own braces."""
    return build_record_with_raw_field(b"[" * (depth - 1) + b"]" * (depth - 1), field)


def convert_to_topic_event(value):
    event = parse_text_event(value)
    return serialize_topic_event(event.id or "a1", event.tenant, RESULT, event.metadata)


def get_rejection_reason(value):
    """Return the reason for which `parse_text_event` rejects `value`, or None if it accepts it."""
    try:
        parse_text_event(value)
    except InvalidInputError as error:
        return error.reason
    return None


def get_expected_reason(value):
    """Compute `get_rejection_reason` independently, with the standard library, for a small and shallow `value`."""
    try:
        fields = json.loads(value.decode())
        json.dumps(fields, ensure_ascii=False).encode()
    except UnicodeError:
        return "invalid_encoding"
    except ValueError:
        return "invalid_json"
    if not isinstance(fields, dict) or not isinstance(fields.get("text"), str):
        return "invalid_event"
    if not fields["text"].strip():
        return "empty_text"
    identifiers = [fields.get("tenant"), "default" if fields.get("id") is None else fields["id"]]
    return None if all(type(item) in (str, int, float) and item != "" for item in identifiers) else "invalid_event"


def test_serialize_topic_event_with_metadata_has_published_fields():
    assert orjson.loads(serialize_topic_event("a1", "acme", RESULT, {"url": "x"})) == {
        "id": "a1",
        "tenant": "acme",
        "topics": [{"id": "fin", "name": "Finance", "score": 0.93, "path": ["biz"], "confidence": 0.88}],
        "taxonomy_version": "5d41402a",
        "model": "model@1",
        "flags": ["truncated"],
        "metadata": {"url": "x"},
    }


@pytest.mark.parametrize("prefix", [b"", b"\0\0\0\0\x07", b"\0\0\0\x01\xff", b"\xef\xbb\xbf"])
def test_parse_text_event_confluent_prefix_or_bom_is_ignored(prefix):
    assert parse_text_event(prefix + build_record(id="a1")) == TextEvent("acme", "Rain.", "a1")


def test_parse_text_event_unknown_field_is_ignored():
    assert parse_text_event(build_record(lang="en")) == TextEvent("acme", "Rain.")


def test_parse_text_event_null_metadata_is_omitted():
    assert "metadata" not in orjson.loads(convert_to_topic_event(build_record(metadata=None)))


@SEEDED_SETTINGS
@given(JSON_NUMBERS)
def test_parse_text_event_numeric_identifier_keeps_digits(number):
    event = parse_text_event(f'{{"id": {number}, "tenant": {number}, "text": "Rain."}}'.encode())
    assert event.id == event.tenant == number
    assert type(event.id) is type(event.tenant) is str


@SEEDED_SETTINGS
@given(JSON_NUMBERS)
def test_metadata_number_keeps_digits(number):
    topic_event = convert_to_topic_event(build_record_with_raw_field(f"[{number}]".encode()))
    assert topic_event.endswith(f'"metadata":[{number}]}}'.encode())


def test_metadata_pretty_printed_is_written_on_one_line():
    metadata = {"note": "two\nlines,  two spaces 🙂", "tags": [1, None]}
    record = json.dumps({"tenant": "acme", "text": "Rain.", "metadata": metadata}, indent=2).replace("\n", "\r\n")
    [line] = convert_to_topic_event(record.encode()).splitlines()
    assert orjson.loads(line)["metadata"] == metadata


@pytest.mark.parametrize(
    ("value", "reason", "message"),
    [
        (None, "invalid_event", "no value"),
        (b"", "invalid_json", "not JSON"),
        (b"null", "invalid_event", "object"),
        (b"[]", "invalid_event", "object"),
        (b"[INFO] started", "invalid_json", "not JSON"),
        (b"2026-01-01 started", "invalid_json", "not JSON"),
        (build_record()[:-2], "invalid_json", "truncated"),
        (build_record_with_raw_field(b"NaN"), "invalid_json", "byte 48"),
        (build_record_with_raw_field(b"[1e999]"), "invalid_json", "float64"),
        (build_record_with_raw_field(b"9" * 5000, "id"), "invalid_json", "out of range"),
        (build_record(text="🙂 \\ud800")[:-1], "invalid_json", "truncated"),
        (b'{"text": "caf\xe9"}', "invalid_encoding", "UTF-8 at byte 13"),
        (build_record_with_raw_field(b'"caf\xe9"'), "invalid_encoding", "UTF-8"),
        (build_record_with_raw_field(b'"caf\xe9"', "unknown"), "invalid_encoding", "UTF-8"),
        (build_record().decode().encode("utf-16"), "invalid_encoding", "UTF-8"),
        (build_record(text="\ud800"), "invalid_encoding", "UTF-8"),
        (build_record(metadata=["\udc00 a"]), "invalid_encoding", "UTF-8"),
        (build_record(text=""), "empty_text", "text"),
        (build_record(text=" \t\u00a0\n"), "empty_text", "text"),
        (build_record(text=5), "invalid_event", "text"),
        (build_record(text=1.5), "invalid_event", "text"),
        (build_record(tenant=None), "invalid_event", "tenant"),
        (build_record(tenant=True), "invalid_event", "tenant"),
        (build_record(id={}), "invalid_event", "id"),
        (build_record(id="x" * (limits.MAX_ID_CHARS + 1)), "too_large", str(limits.MAX_ID_CHARS)),
        (build_record(tenant="x" * (limits.MAX_TENANT_CHARS + 1)), "too_large", str(limits.MAX_TENANT_CHARS)),
        (build_record(text="x" * limits.MAX_EVENT_BYTES), "too_large", f"{limits.MAX_EVENT_BYTES:,}"),
        (build_nested_record(limits.MAX_NESTING + 1), "too_deep", str(limits.MAX_NESTING)),
        (build_nested_record(limits.MAX_NESTING + 1, "unknown"), "too_deep", str(limits.MAX_NESTING)),
        (build_nested_record(100_000), "too_deep", str(limits.MAX_NESTING)),
        (b'{"a":' * 100_000, "too_deep", str(limits.MAX_NESTING)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_parse_text_event_invalid_record_reports_reason(value, reason, message):
    with pytest.raises(InvalidInputError, match=message) as error_info:
        parse_text_event(value)
    assert error_info.value.reason == reason


def test_parse_text_event_many_shallow_brackets_are_accepted():
    topic_event = convert_to_topic_event(build_record(text="[{" * 500, metadata=[{}] * 500))
    assert orjson.loads(topic_event)["metadata"] == [{}] * 500


@SEEDED_SETTINGS
@given(st.text('[]{}"\\a', max_size=8), st.sampled_from([limits.MAX_NESTING, limits.MAX_NESTING + 1]))
def test_nesting_limit_ignores_brackets_in_strings(string, depth):
    metadata = string
    for level in range(depth - 1):
        metadata = {string: metadata} if level % 2 else [string, metadata]
    expected_reason = "too_deep" if depth > limits.MAX_NESTING else None
    assert get_rejection_reason(build_record(metadata=metadata)) == expected_reason


@SEEDED_SETTINGS
@given(st.integers(1, 90), st.integers(0, 5), st.binary(max_size=5) | st.text('" ,1x', max_size=3).map(str.encode))
def test_parse_text_event_corrupted_record_agrees_with_standard_library(start, length, replacement):
    record = build_record(id=12345678901234567890, metadata={"a": [1.5]})
    value = record[:start] + replacement + record[start + length :]
    expected_reason = get_expected_reason(value)
    assert get_rejection_reason(value) == expected_reason
    if expected_reason is None:
        assert json.loads(convert_to_topic_event(value)).get("metadata") == json.loads(value).get("metadata")
