"""The producer and its two delivery policies, on an in-memory replacement for aiokafka's client."""

import asyncio
import random
from collections import Counter, defaultdict
from types import SimpleNamespace

import pytest
from aiokafka import ConsumerRecord, errors
from aiokafka.partitioner import DefaultPartitioner
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.kafka import producer
from topicstream.stream.kafka.records import ProducerRecord
from topicstream.stream.kafka.settings import KafkaSettings
from topicstream.stream.kafka.writer import TopicWriter, WriterRecord
from topicstream.stream.pipeline import publisher
from topicstream.stream.worker.metrics import Metrics

OUTPUT_TOPIC = "topic-events"
DEAD_LETTER_TOPIC = "dead-letters"
PARTITION_COUNT = 4
MAX_MESSAGE_BYTES = 5000


class FakeBroker:
    """Stores records in `logs`, by (topic, partition). A request raises the next item of `*_errors`, if not None."""

    def __init__(self):
        self.logs = defaultdict(list)
        self.max_message_bytes = defaultdict(lambda: MAX_MESSAGE_BYTES)
        self.connect_errors = iter(())
        self.produce_errors = iter(())
        self.is_responsive = True
        self.batch_count = 0

    def get_records(self, topic):
        return [record for partition in range(PARTITION_COUNT) for record in self.logs[topic, partition]]


class FakeClient:
    """Like Kafka with an idempotent producer, it rejects every batch that follows a failed one on a partition."""

    def __init__(self, broker, max_batch_size, **_):
        self._broker = broker
        self._max_batch_size = max_batch_size
        self._failed_partitions = set()
        self._is_started = False

    async def start(self):
        if error := next(self._broker.connect_errors, None):
            raise error
        self._is_started = True

    async def stop(self):
        self._is_started = False

    async def partitions_for(self, topic):
        return set(range(PARTITION_COUNT))

    def create_batch(self):
        return BatchBuilder(self._max_batch_size, compression_type=0)

    async def send_batch(self, batch, topic, *, partition):
        assert self._is_started
        assert (topic, partition) not in self._failed_partitions, "the sequence numbers have a gap"
        return self._append_batch(batch, topic, partition)

    async def _append_batch(self, batch, topic, partition):
        broker = self._broker
        broker.batch_count += 1
        if not broker.is_responsive:
            await asyncio.Event().wait()
        is_too_large = batch.size() > broker.max_message_bytes[topic]
        if error := next(broker.produce_errors, None) or (is_too_large and errors.MessageSizeTooLargeError):
            self._failed_partitions.add((topic, partition))
            raise error
        base_offset = len(broker.logs[topic, partition])
        broker.logs[topic, partition] += DefaultRecordBatch(bytes(batch._build()))
        return SimpleNamespace(offset=base_offset)


@pytest.fixture
def broker(monkeypatch):
    broker = FakeBroker()
    monkeypatch.setattr(producer, "AIOKafkaProducer", lambda **options: FakeClient(broker, **options))
    monkeypatch.setattr(publisher, "RETRY_BACKOFF_SECONDS", 0)
    return broker


def create_writer(partition_count=PARTITION_COUNT, request_timeout_ms=60_000):
    return TopicWriter(OUTPUT_TOPIC, partition_count, {"request_timeout_ms": request_timeout_ms})


def make_output_record(key=None, value=b"value", source_partition=0, source_offset=0, source_value=b"input"):
    source = ConsumerRecord("text-events", source_partition, source_offset, 0, 0, key, source_value, None, 0, 0, ())
    return ProducerRecord(OUTPUT_TOPIC, key, value, [], source)


def publish_records(records, metrics=None):
    return asyncio.run(publisher.Publisher(KafkaSettings(), metrics or Metrics()).publish_records(records))


@pytest.mark.parametrize("partition_count", [1, 3, 12, 10_000])
def test_writer_with_arbitrary_keys_matches_aiokafka_partitioner(broker, partition_count):
    rng = random.Random(partition_count)
    keys = {b"", b"\0", b"a\0b", b"\xff" * 7, *(rng.randbytes(rng.randrange(300)) for _ in range(500))}
    asyncio.run(create_writer(partition_count).write_records([WriterRecord(key, b"value") for key in keys]))
    actual = {record.key: partition for (_, partition), records in broker.logs.items() for record in records}
    partitions = range(partition_count)
    assert actual == {key: DefaultPartitioner()(key, partitions, partitions) for key in keys}


def test_writer_with_explicit_partition_ignores_key(broker):
    asyncio.run(
        create_writer().write_records([WriterRecord(b"key", b"%d" % index, partition=index) for index in range(8)])
    )
    for partition in range(PARTITION_COUNT):
        assert [int(record.value) for record in broker.logs[OUTPUT_TOPIC, partition]] == [partition, partition + 4]


def test_writer_without_keys_uses_round_robin_across_calls(broker):
    writer = create_writer()
    for _ in range(4):
        asyncio.run(writer.write_records([WriterRecord(None, b"value")] * 3))
    assert [len(records) for records in broker.logs.values()] == [3] * PARTITION_COUNT


def test_writer_with_small_records_sends_one_batch_per_partition(broker):
    asyncio.run(create_writer().write_records([WriterRecord(None, b"value")] * 400))
    assert broker.batch_count == PARTITION_COUNT


@pytest.mark.parametrize("seed", range(10))
def test_writer_with_oversized_records_stores_all_others_in_order(broker, seed):
    rng = random.Random(seed)
    sizes = rng.choices([10, 1500, 4000, 6000], [30, 5, 2, 1], k=200)
    records = [WriterRecord(b"%d" % index, b"x" * size, partition=rng.randrange(4)) for index, size in enumerate(sizes)]
    offsets = asyncio.run(create_writer().write_records(records))
    assert [offset is None for offset in offsets] == [size > MAX_MESSAGE_BYTES for size in sizes]
    for partition in range(PARTITION_COUNT):
        expected_log = [
            (offset, record.key)
            for record, offset in zip(records, offsets, strict=True)
            if record.partition == partition and offset is not None
        ]
        assert list(enumerate(record.key for record in broker.logs[OUTPUT_TOPIC, partition])) == expected_log


def test_writer_with_retriable_error_raises_it(broker):
    broker.produce_errors = iter([errors.NotLeaderForPartitionError])
    with pytest.raises(errors.NotLeaderForPartitionError):
        asyncio.run(create_writer().write_records([WriterRecord(None, b"value")]))


def test_writer_with_unresponsive_broker_times_out(broker):
    broker.is_responsive = False
    with pytest.raises(TimeoutError):
        asyncio.run(create_writer(request_timeout_ms=1).write_records([WriterRecord(None, b"value")]))


def test_writer_after_close_does_not_reconnect(broker):
    writer = create_writer()
    asyncio.run(writer.close())
    with pytest.raises(errors.ProducerClosed):
        asyncio.run(writer.write_records([WriterRecord(None, b"value")]))


def test_publisher_uses_source_partition_only_without_key(broker):
    publish_records([make_output_record(key, source_partition=index) for index in range(8) for key in (None, b"key")])
    counts = Counter((record.key, partition) for (_, partition), records in broker.logs.items() for record in records)
    key_partition = DefaultPartitioner()(b"key", range(PARTITION_COUNT), [])
    assert counts == {(None, 0): 2, (None, 1): 2, (None, 2): 2, (None, 3): 2, (b"key", key_partition): 8}


@pytest.mark.parametrize("seed", range(10))
def test_publisher_with_retriable_errors_stores_each_record_or_dead_letter_once_in_order(broker, seed):
    rng = random.Random(seed)
    retriable_errors = [errors.NotLeaderForPartitionError, errors.KafkaTimeoutError, errors.OutOfOrderSequenceNumber]
    broker.produce_errors = iter(rng.choices([None, *retriable_errors], [6, 1, 1, 1], k=100))
    broker.connect_errors = iter(rng.choices([None, errors.KafkaConnectionError], k=20))
    records = [
        make_output_record(value=b"%*d" % (size, index), source_partition=rng.randrange(4), source_offset=index)
        for index, size in enumerate(rng.choices([10, 1500, 6000], [10, 5, 1], k=200))
    ]
    oversized_records = [record for record in records if len(record.value) > MAX_MESSAGE_BYTES]
    assert publish_records(records) == oversized_records

    records.sort(key=lambda record: record.source.partition)
    assert [record.value for record in broker.get_records(OUTPUT_TOPIC)] == [
        record.value for record in records if record not in oversized_records
    ]
    assert [int(dict(record.headers)["error.offset"]) for record in broker.get_records(DEAD_LETTER_TOPIC)] == [
        record.source.offset for record in records if record in oversized_records
    ]


def test_publisher_counts_retriable_errors_but_not_size_rejections(broker):
    broker.connect_errors = iter([errors.KafkaConnectionError])
    broker.produce_errors = iter([errors.NotLeaderForPartitionError])
    metrics = Metrics()
    publish_records([make_output_record(value=b"x" * 3000)] * 4, metrics)
    assert metrics.registry.get_sample_value("topicstream_publish_retries_total") == 2


def test_publisher_with_oversized_dead_letter_omits_value(broker):
    publish_records([make_output_record(value=b"x" * 6000, source_value=b"x" * 6000)])
    [dead_letter] = broker.get_records(DEAD_LETTER_TOPIC)
    headers = dict(dead_letter.headers)
    assert (dead_letter.value, headers["error.reason"], headers["error.omitted"]) == (
        None,
        b"output_too_large",
        b"value",
    )


def test_publisher_with_smallest_dead_letter_rejected_raises_error(broker):
    broker.max_message_bytes[DEAD_LETTER_TOPIC] = 100
    with pytest.raises(TopicstreamError, match=f"max.message.bytes of {DEAD_LETTER_TOPIC}"):
        publish_records([make_output_record(value=b"x" * 6000)])


def test_publisher_with_fatal_error_after_retriable_error_names_topic(broker):
    broker.produce_errors = iter([errors.NotLeaderForPartitionError, errors.TopicAuthorizationFailedError])
    with pytest.raises(TopicstreamError, match=rf"{OUTPUT_TOPIC} \(TopicAuthorizationFailedError\)"):
        publish_records([make_output_record(source_partition=0), make_output_record(source_partition=1)])


def test_publisher_with_fatal_connection_error_raises_it(broker):
    broker.connect_errors = iter([errors.ClusterAuthorizationFailedError])
    with pytest.raises(errors.ClusterAuthorizationFailedError):
        publish_records([make_output_record()])
