"""The commands' delivery policy: write records to one topic, and fail on the first error or timeout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aiokafka import errors

from topicstream.stream.kafka.producer import Delivery, Producer
from topicstream.stream.kafka.records import Headers


@dataclass(slots=True)
class WriterRecord:
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    partition: int | None = None  # None hashes the key as the Java client does, or with no key uses round robin


class TopicWriter:
    """Supports one caller at a time."""

    def __init__(self, topic: str, partition_count: int, client_options: dict[str, Any]) -> None:
        self._topic = topic
        self._producer = Producer(client_options, {topic: partition_count})
        # aiokafka's idempotent producer retries a batch without limit while the broker is unreachable.
        self._timeout_seconds = 2 * client_options["request_timeout_ms"] / 1000
        self._is_closed = False

    async def start(self) -> None:
        await self._producer.connect()

    async def close(self) -> None:
        self._is_closed = True  # prevents a `write_records` that is in progress from reconnecting
        await self._producer.close()

    async def write_records(self, records: Sequence[WriterRecord]) -> list[int | None]:
        """Send `records`, and return each one's offset, or None if it exceeds the topic's max.message.bytes."""
        delivery = Delivery(records, [self._topic] * len(records))
        while not delivery.is_complete:
            if self._is_closed:
                raise errors.ProducerClosed
            if failures := await self._producer.send_next_batches(delivery, self._timeout_seconds):
                raise failures[0].error
        return delivery.offsets
