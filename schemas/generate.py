"""Write the JSON Schemas and the AsyncAPI document to specs/: `python -m topicstream.schemas.generate`."""

import json
from pathlib import Path

from topicstream.schemas.specs.asyncapi import build_asyncapi_document
from topicstream.schemas.specs.json_schemas import (
    build_taxonomy_schema,
    build_text_event_schema,
    build_topic_event_schema,
)

SPECS_DIRECTORY = Path(__file__).with_name("specs")


def render_specs() -> dict[str, str]:
    """Return the content of each file in SPECS_DIRECTORY, by filename."""
    documents = {
        "text-event.schema.json": build_text_event_schema(),
        "topic-event.schema.json": build_topic_event_schema(),
        "taxonomy.schema.json": build_taxonomy_schema(),
        "asyncapi.json": build_asyncapi_document(),
    }
    return {filename: json.dumps(document, indent=2) + "\n" for filename, document in documents.items()}


if __name__ == "__main__":
    for filename, content in render_specs().items():
        (SPECS_DIRECTORY / filename).write_text(content)
