"""The worker's delivery policy: retry without limit, and replace a record that is too large with a dead letter."""

import asyncio
import logging
import time

from aiokafka import errors

from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.stream.kafka.dead_letters import build_dead_letter, shrink_dead_letter
from topicstream.stream.kafka.producer import Delivery, Producer
from topicstream.stream.kafka.records import ProducerRecord
from topicstream.stream.kafka.settings import KafkaSettings
from topicstream.stream.logs import format_redacted_error
from topicstream.stream.worker.metrics import Metrics

log = logging.getLogger(__name__)

OUTPUT_TOO_LARGE = "output_too_large"
REQUEST_TIMEOUT_MS = 15_000
RETRY_BACKOFF_SECONDS = 0.5

_RETRIABLE_ERRORS = (
    errors.KafkaTimeoutError,
    errors.KafkaConnectionError,
    # The broker has lost the state of this producer id. The retry uses a new client, which gets a new id.
    errors.OutOfOrderSequenceNumber,
    errors.UnknownProducerId,
    errors.ProducerFenced,
)


class Publisher:
    """Supports one caller at a time."""

    def __init__(self, settings: KafkaSettings, metrics: Metrics) -> None:
        self.publish_start_time: float | None = None  # the monotonic start time of the current `publish_records` call
        self._dead_letter_topic = settings.dead_letter_topic
        self._metrics = metrics
        self._producer = Producer(settings.build_client_options() | {"request_timeout_ms": REQUEST_TIMEOUT_MS})

    async def connect(self) -> None:
        await self._producer.connect()

    async def close(self) -> None:
        await self._producer.close()

    async def publish_records(self, records: list[ProducerRecord]) -> list[ProducerRecord]:
        """Send `records`, and wait until the broker has acknowledged each one or its dead letter.

        Returns the records that were too large for their topic and were replaced with dead letters.
        """
        self.publish_start_time = time.monotonic()
        rejected_records = await self._send_with_retries(records)
        replaced_records = [record for record in rejected_records if record.topic != self._dead_letter_topic]
        while rejected_records:
            rejected_records = await self._send_with_retries(list(map(self._build_fallback_record, rejected_records)))
        self.publish_start_time = None
        return replaced_records

    async def _send_with_retries(self, records: list[ProducerRecord]) -> list[ProducerRecord]:
        """Send `records`, and return those that the broker rejected as too large."""
        delivery = Delivery(records, [record.topic for record in records])
        while not delivery.is_complete:
            if error := await self._send_next_batches(delivery):
                self._metrics.publish_retries.inc()
                log.warning(
                    "Publishing failed; retrying in %g s: %s", RETRY_BACKOFF_SECONDS, format_redacted_error(error)
                )
                await asyncio.sleep(RETRY_BACKOFF_SECONDS)
        return [record for record, offset in zip(records, delivery.offsets, strict=True) if offset is None]

    async def _send_next_batches(self, delivery: Delivery) -> BaseException | None:
        """Send the next batches of `delivery`. Return the first error if all errors are retriable, or else raise."""
        try:
            failures = await self._producer.send_next_batches(delivery)
        except errors.KafkaError as error:
            if _is_retriable(error):
                return error  # type: ignore[no-any-return]
            raise
        for failure in failures:
            if not isinstance(failure.error, errors.KafkaError):
                raise failure.error
            if not _is_retriable(failure.error):
                raise TopicstreamError(
                    f"The broker rejected records for {failure.topic} ({type(failure.error).__name__}). "
                    "Check the worker's Write permission on that topic, and the topic's configuration."
                )
        return failures[0].error if failures else None

    def _build_fallback_record(self, record: ProducerRecord) -> ProducerRecord:
        """Return the dead letter for a `record` that is too large, or a smaller form if it is already a dead letter."""
        if record.topic != self._dead_letter_topic:
            value_bytes = len(record.value or b"")
            message = f"The result has {value_bytes:,} bytes, more than the max.message.bytes of {record.topic} allows."
            error = InvalidInputError(OUTPUT_TOO_LARGE, message)
            return build_dead_letter(self._dead_letter_topic, record.source, error, record.tenant)
        if smaller_record := shrink_dead_letter(record):
            return smaller_record
        raise TopicstreamError(
            f"The max.message.bytes of {self._dead_letter_topic} is too low for even the smallest dead letter."
        )


def _is_retriable(error: errors.KafkaError) -> bool:
    return bool(error.retriable) or isinstance(error, _RETRIABLE_ERRORS)
