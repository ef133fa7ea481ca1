"""The worker's output record type, and identifiers for consumed records."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # commands that do not use Kafka start without importing aiokafka
    from aiokafka import ConsumerRecord

Headers = Sequence[tuple[str, bytes | None]]

ORIGIN_HEADER = "topicstream.origin"
_MAX_ORIGIN_BYTES = 320


@dataclass(slots=True)
class ProducerRecord:
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers
    source: "ConsumerRecord"  # the input record from which this record was derived
    tenant: str | None = None

    @property
    def partition(self) -> int | None:
        """The partition of `source` if there is no key to hash, which preserves the order of keyless records."""
        return self.source.partition if self.key is None else None


def format_record_location(record: "ConsumerRecord") -> str:
    return f"{record.topic}:{record.partition}:{record.offset}"


def get_origin_id(record: "ConsumerRecord") -> str:
    """Return `topic:partition:offset:timestamp` of `record`, or of the original record if `record` is a replay.

    The timestamp distinguishes records that have the same offset in a topic that was deleted and re-created.
    """
    for name, value in record.headers:
        if name == ORIGIN_HEADER and value and len(value) <= _MAX_ORIGIN_BYTES and value.count(b":") == 3:
            return str(value, errors="replace")
    return f"{format_record_location(record)}:{record.timestamp}"
