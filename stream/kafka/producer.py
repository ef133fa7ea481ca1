"""The idempotent producer behind the worker's publisher and the commands' writer.

It selects partitions, splits batches that the broker rejects as too large, and re-creates its client after a failure.
The caller decides whether to retry. It fills record batches directly, which avoids one future per record.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, Protocol

from aiokafka import AIOKafkaProducer, errors
from confluent_kafka import murmur2

from topicstream.stream.kafka.records import Headers

MAX_BATCH_BYTES = 512 * 2**10  # half of Kafka's default max.message.bytes

_TOO_LARGE_ERRORS = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)


class SendableRecord(Protocol):
    key: bytes | None
    value: bytes | None
    headers: Headers

    @property
    def partition(self) -> int | None:
        """An explicit partition, modulo the partition count. None hashes the key, or with no key uses round robin."""


class BatchFailure(NamedTuple):
    topic: str
    error: BaseException


class Delivery:
    """The progress of sending each of `records` to the topic at the same index in `topics`.

    Once it is complete, `offsets` has each record's offset, or None if the record is too large for its topic.
    """

    def __init__(self, records: Sequence[SendableRecord], topics: Sequence[str]) -> None:
        self.records = records
        self.topics = topics
        self.offsets: list[int | None] = [None] * len(records)
        # The indices of the unsent records, by (topic, partition). None until the partitions are selected.
        self.queues: dict[tuple[str, int], list[int]] | None = None

    @property
    def is_complete(self) -> bool:
        return self.queues is not None and not any(self.queues.values())


class Producer:
    """Supports one caller at a time. `partition_counts` overrides the cluster metadata for the topics that it lists."""

    def __init__(self, client_options: dict[str, Any], partition_counts: Mapping[str, int] | None = None) -> None:
        self._client_options = client_options
        self._partition_counts = partition_counts or {}
        self._max_batch_bytes = MAX_BATCH_BYTES
        self._round_robin = count(random.randrange(2**31))
        self._client: AIOKafkaProducer | None = None

    async def connect(self) -> AIOKafkaProducer:
        """Return the aiokafka client, and start one if none is open."""
        if (client := self._client) is None:
            client = self._client = AIOKafkaProducer(
                enable_idempotence=True, max_batch_size=self._max_batch_bytes, **self._client_options
            )
            await client.start()
        return client

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(errors.KafkaError):
                await client.stop()

    async def send_next_batches(self, delivery: Delivery, timeout_seconds: float | None = None) -> list[BatchFailure]:
        """Send one batch to each partition that has unsent records in `delivery`, and wait for every response.

        With one batch in flight per partition, a retry cannot reorder records. Returns the failures other than a size
        rejection; their records stay in `delivery` for the next call. Raises KafkaError if connecting or fetching
        metadata fails, and TimeoutError if the responses take longer than `timeout_seconds`.
        """
        try:
            client = await self.connect()
            if delivery.queues is None:
                delivery.queues = await self._partition_records(client, delivery)
        except errors.KafkaError:
            await self.close()
            raise
        queues = [(topic, partition, queue) for (topic, partition), queue in delivery.queues.items() if queue]
        async with asyncio.timeout(timeout_seconds):
            results = await asyncio.gather(
                *(self._send_batch(client, delivery, topic, partition, queue) for topic, partition, queue in queues),
                return_exceptions=True,
            )
        failures = [BatchFailure(topic, error) for (topic, _, _), error in zip(queues, results, strict=True) if error]
        if failures:
            # A failed batch leaves a gap in the client's sequence numbers, so the broker would reject later batches.
            await self.close()
        return [failure for failure in failures if not isinstance(failure.error, _TOO_LARGE_ERRORS)]

    async def _partition_records(
        self, client: AIOKafkaProducer, delivery: Delivery
    ) -> dict[tuple[str, int], list[int]]:
        """Group the record indices of `delivery` by (topic, partition), in order."""
        partition_counts = {
            topic: self._partition_counts.get(topic) or len(await client.partitions_for(topic))
            for topic in set(delivery.topics)
        }
        queues = defaultdict(list)
        for index, (record, topic) in enumerate(zip(delivery.records, delivery.topics, strict=True)):
            queues[topic, self._select_partition(record, partition_counts[topic])].append(index)
        return queues

    def _select_partition(self, record: SendableRecord, partition_count: int) -> int:
        if (partition := record.partition) is not None:
            return partition % partition_count
        if record.key is not None:
            return murmur2(record.key, partition_count)  # the Java client's default partitioner
        return next(self._round_robin) % partition_count

    async def _send_batch(
        self, client: AIOKafkaProducer, delivery: Delivery, topic: str, partition: int, queue: list[int]
    ) -> None:
        """Send the longest prefix of `queue` that fits in one batch, and remove it once it is acknowledged.

        If the broker rejects the batch as too large, a single record is removed with no offset. For several records
        the batch size limit is halved instead, which applies to the next client.
        """
        batch = client.create_batch()  # accepts its first record whatever the size
        timestamp_ms = int(time.time() * 1000)
        for index in queue:
            record = delivery.records[index]
            headers = list(record.headers)
            if batch.append(timestamp=timestamp_ms, key=record.key, value=record.value, headers=headers) is None:
                break
        record_count, batch_bytes = batch.record_count(), batch.size()
        try:
            metadata = await (await client.send_batch(batch, topic, partition=partition))
        except _TOO_LARGE_ERRORS:
            if record_count == 1:
                del queue[0]
            else:
                self._max_batch_bytes = min(self._max_batch_bytes, batch_bytes // 2)
            raise
        for offset, index in enumerate(queue[:record_count], metadata.offset):
            delivery.offsets[index] = offset
        del queue[:record_count]
