"""Reports the outcomes of a published batch to the metrics, the log and the live feed."""

import logging
import time
from collections import Counter

from aiokafka import ConsumerRecord

from topicstream.schemas.errors import InvalidInputError
from topicstream.stream.kafka.records import ProducerRecord, format_record_location
from topicstream.stream.logs import RATE_LIMIT_SECONDS
from topicstream.stream.pipeline.live_feed import LiveFeed
from topicstream.stream.pipeline.pending_events import PendingEvent
from topicstream.stream.pipeline.publisher import OUTPUT_TOO_LARGE
from topicstream.stream.worker.metrics import Metrics

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, metrics: Metrics, live_feed: LiveFeed) -> None:
        self._metrics = metrics
        self._live_feed = live_feed
        self._log_suppressed_until: dict[str, float] = {}  # by dead-letter reason

    def report_batch(
        self, events: list[PendingEvent], outputs: list[ProducerRecord], rejected_outputs: list[ProducerRecord]
    ) -> None:
        """Report `events` and their `outputs`. `rejected_outputs` were too large and became dead letters."""
        rejected_ids = set(map(id, rejected_outputs))
        has_subscribers = len(self._live_feed) > 0
        reason_counts: Counter[str] = Counter()
        example_records = {}
        for event, output in zip(events, outputs, strict=True):
            if isinstance(event.outcome, InvalidInputError) or (rejected_ids and id(output) in rejected_ids):
                reason = event.outcome.reason if isinstance(event.outcome, InvalidInputError) else OUTPUT_TOO_LARGE
                reason_counts[reason] += 1
                example_records[reason] = event.record
            elif has_subscribers and output.value:
                self._live_feed.publish_event(event.text_event.tenant, output.value, event.text_event.text)
        for reason, count in reason_counts.items():
            self.report_dead_letters(reason, count, example_records[reason])
        self._metrics.events.labels("tagged").inc(len(events) - reason_counts.total())
        self._metrics.events.labels("dead_lettered").inc(reason_counts.total())
        now = time.time()
        self._metrics.latency.observe_values([max(0, now - event.record.timestamp / 1000) for event in events])

    def report_dead_letters(self, reason: str, count: int, example_record: ConsumerRecord) -> None:
        """Count `count` dead letters for `reason`, and log the location of `example_record`.

        The dead letter's error message is not logged, because it can quote the record.
        """
        self._metrics.dead_letters.labels(reason).inc(count)
        if (now := time.monotonic()) >= self._log_suppressed_until.get(reason, 0):
            self._log_suppressed_until[reason] = now + RATE_LIMIT_SECONDS
            log.warning(
                "Dead letter for %s: %s (each reason is logged at most once every %d s)",
                format_record_location(example_record),
                reason,
                RATE_LIMIT_SECONDS,
            )
