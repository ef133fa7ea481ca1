"""Parse and serialize text events and topic events.

The types are dataclasses, not pydantic models, because they are created for every record.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
import orjson

from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.serde.json import RAW_NULL, FloatLiteral, create_object_decoder, decode_json, to_fragment


@dataclass(slots=True)
class TextEvent:
    tenant: str
    text: str
    id: str | None = None
    metadata: Any = None  # an orjson.Fragment after parsing


@dataclass(slots=True)
class Topic:
    id: str
    name: str
    score: float
    path: list[str]
    confidence: float


@dataclass(slots=True)
class Result:
    topics: list[Topic]
    taxonomy_version: str
    model: str
    flags: list[str]


class _TextEventFields(msgspec.Struct, gc=False):
    """A text event's fields before validation."""

    tenant: Any = None
    text: Any = None
    id: Any = None
    metadata: msgspec.Raw = RAW_NULL


_TEXT_EVENT_DECODER = create_object_decoder(_TextEventFields)


def parse_text_event(value: bytes | None) -> TextEvent:
    """Parse a record's `value`. Raise InvalidInputError with the reason code for its dead letter."""
    if value is None:
        raise InvalidInputError("invalid_event", "The record has no value.")
    fields = decode_json(value, limits.MAX_EVENT_BYTES, _TEXT_EVENT_DECODER)
    if not isinstance(fields, _TextEventFields):
        raise InvalidInputError("invalid_event", "The record is not a JSON object.")
    text = fields.text
    if type(text) is not str:  # isinstance would accept a FloatLiteral
        raise InvalidInputError("invalid_event", "The field text is missing or is not a string.")
    if not text or text.isspace():
        raise InvalidInputError("empty_text", "The field text is empty.")
    return TextEvent(
        parse_tenant(fields.tenant),
        text,
        None if fields.id is None else parse_identifier("id", fields.id, limits.MAX_ID_CHARS),
        to_fragment(fields.metadata),
    )


def parse_tenant(value: object) -> str:
    return parse_identifier("tenant", value, limits.MAX_TENANT_CHARS)


def serialize_text_event(id: str, tenant: str, text: str, metadata: Any = None) -> bytes:
    event = {"id": id, "tenant": tenant, "text": text}
    if metadata is not None:
        event["metadata"] = metadata
    value = orjson.dumps(event)
    if len(value) > limits.MAX_EVENT_BYTES:
        raise InvalidInputError(
            "too_large", f"The event has {len(value):,} bytes; the limit is {limits.MAX_EVENT_BYTES:,}."
        )
    return value


def serialize_topic_event(id: str, tenant: str | None, result: Result, metadata: Any = None) -> bytes:
    event = {
        "id": id,
        "tenant": tenant,
        "topics": result.topics,
        "taxonomy_version": result.taxonomy_version,
        "model": result.model,
        "flags": result.flags,
    }
    if metadata is not None:
        event["metadata"] = metadata
    return orjson.dumps(event)


def parse_identifier(field: str, value: object, max_chars: int) -> str:
    """Convert `value`, a string or a decoded JSON number, to a string of 1 to `max_chars` characters."""
    if type(value) in (int, FloatLiteral):
        value = str(value)
    if not isinstance(value, str) or not value:
        raise InvalidInputError("invalid_event", f"The field {field} must be a number or a non-empty string.")
    if len(value) > max_chars:
        raise InvalidInputError("too_large", f"The field {field} is longer than the limit of {max_chars} characters.")
    return value
