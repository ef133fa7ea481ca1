"""Build the AsyncAPI 3 document that describes the Kafka topics, with their keys and headers."""

from topicstream.schemas import limits
from topicstream.schemas.reasons import REASONS
from topicstream.schemas.specs.json_schemas import Schema, build_string_schema

CONTRACT_VERSION = "1"


def build_asyncapi_document() -> Schema:
    channels = {
        "text-events": (
            "receive",
            "Texts to tag. Records with the same key keep their order.",
            _build_text_event_message(),
        ),
        "taxonomy-updates": (
            "receive",
            "A tenant's complete taxonomy. The topic has one partition.",
            _build_taxonomy_update_message(),
        ),
        "topic-events": (
            "send",
            "Each text event's topics, with its key. Delivery is at least once.",
            _build_topic_event_message(),
        ),
        "dead-letters": ("send", "Records that cannot be processed, with the reason.", _build_dead_letter_message()),
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "topicstream",
            "version": CONTRACT_VERSION,
            "description": "Tags a stream of text with each tenant's own topics. Topic names are the defaults.",
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "127.0.0.1:9092", "protocol": "kafka"}},
        "channels": {
            name: {"address": name, "description": description, "messages": {message["name"]: message}}
            for name, (_, description, message) in channels.items()
        },
        "operations": {
            f"{action}-{name}": {"action": action, "channel": {"$ref": f"#/channels/{name}"}}
            for name, (action, _, _) in channels.items()
        },
    }


def _build_text_event_message() -> Schema:
    headers = {
        "traceparent": build_string_schema("Copied to the topic event."),
        "tracestate": build_string_schema("Copied to the topic event."),
    }
    return {
        "name": "TextEvent",
        "headers": _build_headers_schema({}, headers),
        "payload": {"$ref": "./text-event.schema.json"},
    }


def _build_taxonomy_update_message() -> Schema:
    return {
        "name": "TaxonomyUpdate",
        "summary": "A record with no value deletes the tenant.",
        "bindings": {
            "kafka": {
                "key": build_string_schema("The tenant.") | {"minLength": 1, "maxLength": limits.MAX_TENANT_CHARS}
            }
        },
        "payload": {"$ref": "./taxonomy.schema.json"},
    }


def _build_topic_event_message() -> Schema:
    required = {
        "ce_specversion": build_string_schema() | {"const": "1.0"},
        "ce_type": build_string_schema() | {"const": "topicstream.topics.v1"},
        "ce_source": build_string_schema("/topicstream/ followed by the input topic's name."),
        "ce_id": build_string_schema("Unique per input record, and unchanged by redelivery or replay."),
        "content-type": build_string_schema() | {"const": "application/json"},
    }
    return {
        "name": "TopicEvent",
        "summary": "A CloudEvent in binary mode.",
        "headers": _build_headers_schema(
            required, {"traceparent": build_string_schema(), "tracestate": build_string_schema()}
        ),
        "payload": {"$ref": "./topic-event.schema.json"},
    }


def _build_dead_letter_message() -> Schema:
    reason_descriptions = " ".join(f"{reason}: {description}" for reason, description in REASONS.items())
    required = {
        "error.format": build_string_schema("The format version. Earlier headers are the original record's.")
        | {"const": "1"},
        "error.topic": build_string_schema(),
        "error.partition": build_string_schema(),
        "error.offset": build_string_schema(),
        "error.origin": build_string_schema("The ce_id that the record's topic event will have."),
        "error.reason": build_string_schema(reason_descriptions) | {"enum": [*REASONS]},
        "error.message": build_string_schema("A human-readable description of the error."),
    }
    optional = {
        "error.tenant": build_string_schema("Present if the tenant could be parsed."),
        "error.omitted": build_string_schema("The part of the original record that was too large to copy.")
        | {"enum": ["value", "all"]},
    }
    return {
        "name": "DeadLetter",
        "summary": "The original key, value and headers, followed by these headers.",
        "contentType": "application/octet-stream",
        "headers": _build_headers_schema(required, optional),
    }


def _build_headers_schema(required: Schema, optional: Schema) -> Schema:
    return {"type": "object", "required": [*required], "properties": required | optional}
