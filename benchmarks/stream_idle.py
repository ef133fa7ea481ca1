"""Runs a stream layer with a no-op model: topicstream's worker, a stock Faust agent, or a tuned Faust agent.

The variable STREAM_LAYER selects the layer. Each decodes events, publishes the same output and headers, and commits.
"""

import asyncio
import os
import sys
from typing import Any

import faust
import orjson
import uvloop

from topicstream.schemas.events import Result, Topic
from topicstream.stream.worker.process import serve_and_exit
from topicstream.stream.worker.settings import WorkerSettings

TOPIC: dict[str, Any] = {"id": "Sports", "name": "Sports", "score": 0.93, "path": [], "confidence": 0.88}
RESULT_FIELDS: dict[str, Any] = {"taxonomy_version": "0123456789abcdef", "model": "no-op@0", "flags": []}
HEADERS = [
    ("ce_specversion", b"1.0"),
    ("ce_type", b"topicstream.topics.v1"),
    ("ce_source", b"/topicstream/text-events"),
    ("content-type", b"application/json"),
]


class NoOpClassifier:
    name = RESULT_FIELDS["model"]
    result = Result([Topic(**TOPIC)], **RESULT_FIELDS)

    def warm_up(self):
        pass

    def is_prepared(self, taxonomy):
        return True

    def estimate_cost(self, text, taxonomy):
        return 0.0

    def classify_mixed(self, texts, taxonomies):
        return [self.result] * len(texts)


def build_output(event, value):
    message = event.message
    location = f"{message.topic}:{message.partition}:{message.offset}"
    output = {"id": value.get("id", location), "tenant": value["tenant"], "topics": [TOPIC], **RESULT_FIELDS}
    return output, [*HEADERS, ("ce_id", location.encode())]


def create_faust_app(settings, **options):
    return faust.App(
        settings.group_id,
        broker=f"kafka://{settings.bootstrap_servers}",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        **options,
    )


def build_stock_app(settings):
    """Build an agent with default settings, as in Faust's user guide."""
    app = create_faust_app(settings)
    output_topic = app.topic(settings.output_topic)

    @app.agent(app.topic(settings.text_topic, key_serializer="raw"), name="tag")
    async def tag_events(stream):
        async for events in stream.take_events(256, within=0.01):
            for event in events:
                output, headers = build_output(event, event.value)
                await output_topic.send(key=event.key, value=output, headers=headers)

    return app


def build_tuned_app(settings):
    """Build an agent that uses raw records, orjson, large producer batches and direct producer calls."""
    app = create_faust_app(settings, producer_linger=0.005, producer_max_batch_size=2**19, broker_max_poll_records=1024)

    @app.agent(app.topic(settings.text_topic, key_serializer="raw", value_serializer="raw"), name="tag")
    async def tag_events(stream):
        async for events in stream.take_events(1024, within=0.01):
            for event in events:
                output, headers = build_output(event, orjson.loads(event.value))
                await app.producer.send(settings.output_topic, event.key, orjson.dumps(output), None, None, headers)

    return app


async def run_app(build_app):
    app = build_app(WorkerSettings())
    await app.start()
    print("Ready: Faust", file=sys.stderr, flush=True)
    await app.wait_until_stopped()


if __name__ == "__main__":
    match os.environ["STREAM_LAYER"]:
        case "topicstream":
            serve_and_exit(WorkerSettings(), lambda model_name: NoOpClassifier())
        case "stock_faust":
            asyncio.run(run_app(build_stock_app))
        case "tuned_faust":
            uvloop.run(run_app(build_tuned_app))
