"""The dead letter format: the source record's key, value and headers, followed by `error.*` headers."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.stream.kafka.records import (
    ORIGIN_HEADER,
    Headers,
    ProducerRecord,
    format_record_location,
    get_origin_id,
)

if TYPE_CHECKING:  # commands that do not use Kafka start without importing aiokafka
    from aiokafka import ConsumerRecord

FORMAT_VERSION = 1
MAX_MESSAGE_CHARS = 1_000

_FORMAT_HEADER = "error.format"  # the first error header, so it also marks the end of the original headers
_OMITTED_HEADER = "error.omitted"


def build_dead_letter(
    topic: str, record: "ConsumerRecord", error: InvalidInputError, tenant: str | None = None
) -> ProducerRecord:
    """Build the dead letter, addressed to `topic`, for a `record` that failed with `error`."""
    fields = {
        _FORMAT_HEADER: FORMAT_VERSION,
        "error.topic": record.topic,
        "error.partition": record.partition,
        "error.offset": record.offset,
        "error.origin": get_origin_id(record),
        "error.reason": error.reason,
        "error.message": str(error)[:MAX_MESSAGE_CHARS],
        "error.tenant": tenant,
    }
    error_headers = [(name, str(value).encode()) for name, value in fields.items() if value is not None]
    return ProducerRecord(topic, record.key, record.value, [*record.headers, *error_headers], record)


def shrink_dead_letter(dead_letter: ProducerRecord) -> ProducerRecord | None:
    """Return the next smaller form of `dead_letter`, or None if it is already the smallest.

    The first step omits the value. The second also omits the key and the original headers.
    """
    original_headers, error_headers = _split_headers(dead_letter.headers)
    omitted = error_headers.get(_OMITTED_HEADER)
    if omitted == b"all":
        return None
    if omitted is None:
        headers = [*original_headers, *error_headers.items(), (_OMITTED_HEADER, b"value")]
        return replace(dead_letter, value=None, headers=headers)
    return replace(dead_letter, key=None, headers=list((error_headers | {_OMITTED_HEADER: b"all"}).items()))


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """The parsed headers of a dead letter. `topic`, `partition` and `offset` locate the source record."""

    topic: str
    partition: int
    offset: int
    origin: str
    reason: str
    message: str
    tenant: str | None
    omitted: bool  # the copy is incomplete, so the source record must be read from its topic
    original_headers: Headers

    @classmethod
    def from_record(cls, record: "ConsumerRecord") -> Self:
        """Parse the headers of `record`.

        Raises InvalidInputError if it is not a dead letter, and TopicstreamError if its format is unsupported.
        """
        location = format_record_location(record)
        try:
            original_headers, error_headers = _split_headers(record.headers)
            fields = {
                name.removeprefix("error."): (value or b"").decode(errors="replace")
                for name, value in error_headers.items()
            }
            if (format_version := fields["format"]) != str(FORMAT_VERSION):
                raise TopicstreamError(
                    f"The record at {location} is a dead letter in format {format_version[:20]}; "
                    f"this release reads {FORMAT_VERSION}."
                )
            return cls(
                fields["topic"],
                int(fields["partition"]),
                int(fields["offset"]),
                fields["origin"],
                fields["reason"],
                fields["message"],
                fields.get("tenant"),
                "omitted" in fields,
                original_headers,
            )
        except (KeyError, ValueError):
            raise InvalidInputError("not_a_dead_letter", f"The record at {location} is not a dead letter.") from None

    @property
    def location(self) -> str:
        """The source record's `topic:partition:offset`."""
        return f"{self.topic}:{self.partition}:{self.offset}"

    def build_replay_headers(self, source_headers: Headers | None = None) -> list[tuple[str, bytes | None]]:
        """Return the original headers plus ORIGIN_HEADER, which preserves the event's `ce_id` and default `id`.

        If `omitted` is true, pass the headers of the source record as `source_headers`.
        """
        headers = self.original_headers if source_headers is None else source_headers
        return [*(header for header in headers if header[0] != ORIGIN_HEADER), (ORIGIN_HEADER, self.origin.encode())]


def _split_headers(headers: Headers) -> tuple[Headers, dict[str, bytes | None]]:
    """Split `headers` into the original and the error headers. Raises ValueError if `error.format` is absent."""
    split_index = max(index for index, (name, _) in enumerate(headers) if name == _FORMAT_HEADER)
    return headers[:split_index], dict(headers[split_index:])
