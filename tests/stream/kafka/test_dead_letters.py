import pytest
from aiokafka import ConsumerRecord

from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.stream.client.replay_log import compute_fingerprint
from topicstream.stream.kafka.dead_letters import DeadLetter, build_dead_letter, shrink_dead_letter
from topicstream.stream.kafka.records import get_origin_id

ERROR = InvalidInputError("unknown_tenant", "The tenant has no taxonomy.")
ORIGINAL_HEADERS = [("error.reason", b"set by the producer"), ("empty", None)]
FORMAT_1_HEADERS = [
    *ORIGINAL_HEADERS,
    ("error.format", b"1"),
    ("error.topic", b"text-events"),
    ("error.partition", b"2"),
    ("error.offset", b"15"),
    ("error.origin", b"text-events:2:15:1234"),
    ("error.reason", b"unknown_tenant"),
    ("error.message", b"The tenant has no taxonomy."),
    ("error.tenant", b"acme"),
]


def make_record(headers=(), offset=15):
    return ConsumerRecord("text-events", 2, offset, 1234, 0, b"key", b"value", None, 3, 5, headers)


def test_build_dead_letter_writes_format_1_headers():
    assert build_dead_letter("dead-letters", make_record(ORIGINAL_HEADERS), ERROR, "acme").headers == FORMAT_1_HEADERS


def test_from_record_parses_format_1_headers():
    assert DeadLetter.from_record(make_record(FORMAT_1_HEADERS)) == DeadLetter(
        "text-events", 2, 15, "text-events:2:15:1234", "unknown_tenant", str(ERROR), "acme", False, ORIGINAL_HEADERS
    )


def test_from_record_with_newer_format_raises_error_naming_both_versions():
    with pytest.raises(TopicstreamError, match="format 2; this release reads 1") as error_info:
        DeadLetter.from_record(make_record([("error.format", b"2"), ("error.new", b"\xff")]))
    assert not isinstance(error_info.value, InvalidInputError)


@pytest.mark.parametrize("headers", [[], [("error.format", b"1")], [("error.reason", b"x")]])
def test_from_record_with_missing_headers_raises_invalid_input(headers):
    with pytest.raises(InvalidInputError, match="not a dead letter"):
        DeadLetter.from_record(make_record(headers))


def test_compute_fingerprint_matches_stored_format_1_value():
    assert compute_fingerprint(DeadLetter.from_record(make_record(FORMAT_1_HEADERS))) == 12079585755374919016


def test_shrink_dead_letter_omits_value_then_key_then_returns_none():
    without_value = shrink_dead_letter(build_dead_letter("dead-letters", make_record(), ERROR))
    assert (without_value.key, without_value.value) == (b"key", None)
    smallest = shrink_dead_letter(without_value)
    assert (smallest.key, smallest.value) == (None, None)
    assert shrink_dead_letter(smallest) is None


@pytest.mark.parametrize(("shrink_count", "expected_headers"), [(1, ORIGINAL_HEADERS), (2, [])])
def test_shrink_dead_letter_preserves_source_offset_and_origin(shrink_count, expected_headers):
    record = build_dead_letter("dead-letters", make_record(ORIGINAL_HEADERS), ERROR)
    for _ in range(shrink_count):
        record = shrink_dead_letter(record)
    dead_letter = DeadLetter.from_record(make_record(record.headers))
    assert (dead_letter.omitted, dead_letter.offset, dead_letter.original_headers) == (True, 15, expected_headers)
    replayed_record = make_record(dead_letter.build_replay_headers(), offset=99)
    assert get_origin_id(replayed_record) == get_origin_id(make_record())
