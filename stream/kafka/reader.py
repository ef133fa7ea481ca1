"""Reads a topic's committed records without joining a consumer group or committing offsets."""

import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from topicstream.stream.kafka.compat.header_decoding import patch_header_decoding

POLL_TIMEOUT_MS = 100
MAX_POLL_RECORDS = 4096


class TopicReader:
    """Supports one active `read_ranges` or `follow_partitions` iterator at a time."""

    def __init__(self, topic: str, partition_count: int, client_options: dict[str, Any], fetch_wait_ms: int) -> None:
        patch_header_decoding()
        self._topic_partitions = [TopicPartition(topic, partition) for partition in range(partition_count)]
        self._timeout_seconds = client_options["request_timeout_ms"] / 1000
        self._consumer = AIOKafkaConsumer(
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            isolation_level="read_committed",
            # A fetch that is long-polling at the end of a partition delays the next read.
            fetch_max_wait_ms=min(fetch_wait_ms, POLL_TIMEOUT_MS),
            **client_options,
        )

    async def start(self) -> None:
        await self._consumer.start()

    async def close(self) -> None:
        await self._consumer.stop()

    async def fetch_offset_ranges(self) -> dict[int, range]:
        """Return the range of offsets that each partition currently retains."""
        start_offsets = await self._consumer.beginning_offsets(self._topic_partitions)
        end_offsets = await self._consumer.end_offsets(self._topic_partitions)
        return {tp.partition: range(start_offsets[tp], end_offsets[tp]) for tp in self._topic_partitions}

    async def read_ranges(self, offset_ranges: Mapping[int, range]) -> AsyncIterator[list[ConsumerRecord]]:
        """Yield the records in `offset_ranges`, which is keyed by partition. Each list is from one partition.

        Raises TimeoutError if no partition's position advances within the request timeout.
        """
        remaining_ranges = {
            self._topic_partitions[partition]: offsets for partition, offsets in offset_ranges.items() if offsets
        }
        self._assign_partitions({tp: offsets.start for tp, offsets in remaining_ranges.items()})
        positions: dict[TopicPartition, int] = {}
        last_progress_time = time.monotonic()
        while remaining_ranges:
            records_by_partition = await self._consumer.getmany(
                *remaining_ranges, timeout_ms=POLL_TIMEOUT_MS, max_records=MAX_POLL_RECORDS
            )
            for tp, records in records_by_partition.items():
                if records_in_range := [record for record in records if record.offset < remaining_ranges[tp].stop]:
                    yield records_in_range
            for tp in list(remaining_ranges):
                # Compare the position, not a record's offset: the last offsets in the range may be transaction
                # markers, or may have been removed by compaction.
                position = await self._consumer.position(tp)
                if position != positions.get(tp):
                    positions[tp], last_progress_time = position, time.monotonic()
                if position >= remaining_ranges[tp].stop:
                    self._consumer.pause(tp)
                    del remaining_ranges[tp]
            if time.monotonic() - last_progress_time > self._timeout_seconds:
                raise TimeoutError

    async def follow_partitions(self, start_offsets: Mapping[int, int]) -> AsyncIterator[list[ConsumerRecord]]:
        """Yield records indefinitely from `start_offsets`, which is keyed by partition."""
        self._assign_partitions(
            {self._topic_partitions[partition]: offset for partition, offset in start_offsets.items()}
        )
        last_response_time = time.monotonic()
        while True:
            records_by_partition = await self._consumer.getmany(timeout_ms=1000, max_records=MAX_POLL_RECORDS)
            for records in records_by_partition.values():
                yield records
            if records_by_partition:
                last_response_time = time.monotonic()
            elif time.monotonic() - last_response_time > self._timeout_seconds:
                await self.fetch_offset_ranges()  # succeeds if the topic is idle, raises if the broker is unreachable
                last_response_time = time.monotonic()

    def _assign_partitions(self, start_offsets: dict[TopicPartition, int]) -> None:
        self._consumer.unsubscribe()  # clears the paused state that an earlier read set
        self._consumer.assign(list(start_offsets))
        for tp, offset in start_offsets.items():
            self._consumer.seek(tp, offset)
