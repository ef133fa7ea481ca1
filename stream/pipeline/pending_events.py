"""Decodes input records into pending events, and encodes their outcomes as output records."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from aiokafka import ConsumerRecord

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import Result, TextEvent, parse_text_event, serialize_topic_event
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.kafka.dead_letters import build_dead_letter
from topicstream.stream.kafka.records import ProducerRecord, get_origin_id
from topicstream.stream.kafka.settings import KafkaSettings

_FORWARDED_HEADERS = ("traceparent", "tracestate")
_EMPTY_TEXT_EVENT = TextEvent(tenant="", text="")


@dataclass(slots=True)
class PendingEvent:
    """An input record that is fetched but not yet acknowledged."""

    record: ConsumerRecord
    text_event: TextEvent  # _EMPTY_TEXT_EVENT if the record could not be parsed
    fetch_time: float  # Unix time in seconds
    outcome: Result | InvalidInputError | None = None


ScoringTask = tuple[PendingEvent, Taxonomy]


def decode_records(records: Iterable[ConsumerRecord]) -> list[PendingEvent]:
    """Parse `records` as text events. An invalid record gets its parse error as its `outcome`."""
    fetch_time = time.time()
    events = []
    for record in records:
        try:
            events.append(PendingEvent(record, parse_text_event(record.value), fetch_time))
        except InvalidInputError as error:
            # Copy the error, because its traceback would keep all of `records` in memory.
            error_copy = InvalidInputError(error.reason, str(error))
            events.append(PendingEvent(record, _EMPTY_TEXT_EVENT, fetch_time, error_copy))
    return events


def encode_outcomes(events: Iterable[PendingEvent], settings: KafkaSettings) -> list[ProducerRecord]:
    """Build a topic event or a dead letter for each of `events`, in the same order."""
    output_topic = settings.output_topic
    cloud_event_headers = (
        ("ce_specversion", b"1.0"),
        ("ce_type", b"topicstream.topics.v1"),
        ("ce_source", f"/topicstream/{settings.text_topic}".encode()),
        ("content-type", b"application/json"),
    )
    outputs = []
    for event in events:
        record, text_event, outcome = event.record, event.text_event, event.outcome
        if isinstance(outcome, Result):
            origin_id = get_origin_id(record)
            headers = [*cloud_event_headers, ("ce_id", origin_id.encode())]
            if record.headers:
                headers += [header for header in record.headers if header[0] in _FORWARDED_HEADERS]
            event_id = text_event.id or origin_id.rpartition(":")[0]
            value = serialize_topic_event(event_id, text_event.tenant, outcome, text_event.metadata)
            outputs.append(ProducerRecord(output_topic, record.key, value, headers, record, text_event.tenant))
        else:
            assert outcome is not None
            outputs.append(build_dead_letter(settings.dead_letter_topic, record, outcome, text_event.tenant or None))
    return outputs
