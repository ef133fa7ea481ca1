import random
import struct

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from aiokafka.record.memory_records import MemoryRecords

from topicstream.stream.kafka.compat import header_decoding

ABORTED_PRODUCER_ID = 7


class Latin1String(str):
    def encode(self, *_):
        return super().encode("latin-1")


INVALID_NAME = Latin1String("café")


@pytest.fixture(autouse=True)
def unpatched_fetcher(monkeypatch):
    """aiokafka's own classes, even if an earlier test installed the patch. The previous state is restored on exit."""
    monkeypatch.setattr(fetcher, "MemoryRecords", MemoryRecords)
    monkeypatch.setattr(fetcher, "PartitionRecords", header_decoding.PartitionRecords)


def build_batch(base_offset, header_names, compression=0, producer_id=-1):
    """Serialize a batch with one record for each of `header_names`. It is transactional if it has a `producer_id`."""
    builder = _DefaultRecordBatchBuilderPy(2, compression, producer_id >= 0, producer_id, -1, -1, 2**20)
    for index, name in enumerate(header_names):
        builder.append(index, None, None, b"x" * 200, [(name, b"\xff")])
    return struct.pack(">q", base_offset) + builder.build()[8:]


def parse_fetch_response(data, fetch_offset=0, aborted_transactions=()):
    """Parse `data` as aiokafka's fetcher does, and return each record's (offset, headers) and the next offset."""
    records = fetcher.PartitionRecords(
        TopicPartition("topic", 0),
        fetcher.MemoryRecords(data),
        aborted_transactions,
        fetch_offset,
        key_deserializer=None,
        value_deserializer=None,
        check_crcs=True,
        isolation_level=fetcher.READ_COMMITTED,
    )
    return [(record.offset, record.headers) for record in records], records.next_fetch_offset


def test_unpatched_fetcher_with_invalid_header_name_raises_error():
    """If this fails after an aiokafka upgrade, the patch may no longer be needed."""
    with pytest.raises(UnicodeDecodeError):
        parse_fetch_response(build_batch(0, [INVALID_NAME]))


@pytest.mark.parametrize("seed", range(20))
def test_patched_fetcher_with_invalid_header_names_yields_each_committed_record_once(seed):
    rng = random.Random(seed)
    batches = [rng.choices(["a", "é", INVALID_NAME], [3, 3, 1], k=rng.randint(1, 6)) for _ in range(12)]
    fetch_offset = rng.randrange(len(batches[0]))
    data, base_offset, expected_records = b"", 0, []
    for header_names in batches:
        is_aborted = rng.random() < 0.2
        data += build_batch(base_offset, header_names, rng.randrange(2), ABORTED_PRODUCER_ID if is_aborted else -1)
        for offset, name in enumerate(header_names, base_offset):
            if offset >= fetch_offset and not is_aborted:
                expected_records.append((offset, (("caf\ufffd" if name is INVALID_NAME else name, b"\xff"),)))
        base_offset += len(header_names)
    data += build_batch(base_offset, ["a"])[:-5]  # a broker may truncate the last batch of a response

    header_decoding.patch_header_decoding()
    assert parse_fetch_response(data, fetch_offset, [(ABORTED_PRODUCER_ID, 0)]) == (expected_records, base_offset)


def test_patched_fetcher_uses_python_parser_only_for_invalid_batch(monkeypatch):
    lossy_batch_class, fallback_offsets = header_decoding._LossyRecordBatch, []

    def record_fallback(data):
        batch = lossy_batch_class(data)
        fallback_offsets.append(batch.base_offset)
        return batch

    monkeypatch.setattr(header_decoding, "_LossyRecordBatch", record_fallback)
    header_decoding.patch_header_decoding()
    parse_fetch_response(build_batch(0, ["a"]) + build_batch(1, [INVALID_NAME]) + build_batch(2, ["a"]))
    assert fallback_offsets == [1]
