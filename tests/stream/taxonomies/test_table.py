import pytest
from aiokafka import ConsumerRecord

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.taxonomies.table import TableEntry


def make_record(value=None, headers=(), offset=7, timestamp=1234):
    return ConsumerRecord("taxonomy-table", 0, offset, timestamp, 0, b"acme", value, None, 4, 0, headers)


def test_table_entry_in_format_1_round_trips():
    headers = {"table.format": b"1", "taxonomy.version": b"abc", "update.offset": b"7", "update.timestamp": b"1234"}
    value = b'{"format_version":1,"mode":"single","threshold":0.5,"max_topics":5,"labels":[{"name":"A","id":"A"}]}'
    entry = TableEntry.from_record(make_record(value, list(headers.items())))
    assert entry == TableEntry("acme", value, "abc", 7, 1234)
    assert entry.parse_taxonomy() == Taxonomy(labels=["A"], mode="single")
    assert dict(entry.to_record("taxonomy-table", make_record()).headers) == headers


def test_table_entry_from_update_preserves_taxonomy_version():
    taxonomy = Taxonomy(labels=["A", {"id": 1, "name": " B ", "parent": "A", "keywords": ["k"], "threshold": 1}])
    entry = TableEntry.from_update("acme", taxonomy, make_record())
    assert entry.parse_taxonomy().version == entry.version == taxonomy.version


@pytest.mark.parametrize(
    ("offset", "timestamp", "expected"),
    [
        pytest.param(6, 1000, True, id="lower_offset"),
        pytest.param(7, 1000, False, id="same_update"),
        pytest.param(8, 900, False, id="producer_clock_skew"),
        pytest.param(0, 2000, False, id="recreated_topic"),
    ],
)
def test_table_entry_is_older_only_if_offset_and_timestamp_agree(offset, timestamp, expected):
    current_entry = TableEntry.from_update("acme", None, make_record(offset=7, timestamp=1000))
    entry = TableEntry.from_update("acme", None, make_record(offset=offset, timestamp=timestamp))
    assert entry.is_older_than(current_entry) is expected
