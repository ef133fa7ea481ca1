"""Build the JSON Schema of each record type's value."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from topicstream.schemas import limits
from topicstream.schemas.events import Result
from topicstream.schemas.taxonomy import FORMAT_VERSION, Taxonomy

Schema = dict[str, Any]

_DIALECT = "http://json-schema.org/draft-07/schema#"  # supported by both AsyncAPI and schema registries


def build_text_event_schema() -> Schema:
    return {
        "$schema": _DIALECT,
        "title": "TextEvent",
        "description": f"At most {limits.MAX_EVENT_BYTES} bytes and {limits.MAX_NESTING} levels deep.",
        "type": "object",
        "required": ["tenant", "text"],
        "properties": {
            "id": {
                "type": ["string", "number", "null"],
                "minLength": 1,
                "maxLength": limits.MAX_ID_CHARS,
                "description": "Defaults to the record's topic:partition:offset.",
            },
            "tenant": {"type": ["string", "number"], "minLength": 1, "maxLength": limits.MAX_TENANT_CHARS},
            "text": {"type": "string", "pattern": r"\S"},
            "metadata": {"description": "Any JSON. It is copied to the topic event."},
        },
    }


def build_topic_event_schema() -> Schema:
    schema = _generate_schema(Result)
    result_fields, topic_fields = schema["properties"], schema["definitions"]["Topic"]["properties"]
    for field, description in {
        "score": "Depends only on the text, the label and the model.",
        "confidence": "The calibrated probability that the topic is correct, given the whole taxonomy.",
    }.items():
        topic_fields[field] |= {"minimum": 0, "maximum": 1, "description": description}
    topic_fields["path"]["description"] = "The ancestors' ids, root first."
    result_fields["topics"]["description"] = "Sorted by descending score, then by id."
    result_fields["taxonomy_version"]["description"] = "A hash of the taxonomy's content."
    result_fields["flags"]["description"] = (
        "truncated: part of the text was not scored. unreadable: the model does not support the text's language. "
        "no_content: the text has no subject, as in a bare greeting."
    )
    return schema | {
        "title": "TopicEvent",
        "required": ["id", "tenant", *schema["required"]],
        "properties": {
            "id": build_string_schema(),
            "tenant": {"type": ["string", "null"], "description": "Never null on Kafka."},
            **result_fields,
            "metadata": {"description": "The text event's metadata, if it has any."},
        },
    }


def build_taxonomy_schema() -> Schema:
    schema = _generate_schema(Taxonomy)
    taxonomy_fields, label_fields = schema["properties"], schema["definitions"]["Label"]["properties"]
    del label_fields["id"]["default"]
    # Pydantic's schema omits the input that validators convert: numbers for strings, and a name for a label.
    for field_schema in (
        label_fields["id"],
        label_fields["name"],
        label_fields["parent"]["anyOf"][0],
        label_fields["keywords"]["items"],
    ):
        field_schema["type"] = ["string", "number"]
    taxonomy_fields["labels"]["items"] = {
        "anyOf": [label_fields["name"] | {"type": ["string", "integer"]}, taxonomy_fields["labels"]["items"]]
    }
    taxonomy_fields["format_version"] |= {"minimum": 1, "maximum": FORMAT_VERSION}
    return schema | {"description": "In addition, ids must be unique, each parent must exist, and cycles are invalid."}


def build_string_schema(description: str | None = None) -> Schema:
    return {"type": "string", "description": description} if description else {"type": "string"}


class _UntitledFieldsGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _generate_schema(model_type: type) -> Schema:
    schema = TypeAdapter[Any](model_type).json_schema(
        ref_template="#/definitions/{model}", schema_generator=_UntitledFieldsGenerator
    )
    definitions = schema.pop("$defs")
    return {"$schema": _DIALECT, **schema, "definitions": definitions}
