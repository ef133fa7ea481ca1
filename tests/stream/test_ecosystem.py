"""Kafka clients that share no code with the worker receive records that match the published schemas."""

import json
import subprocess

from jsonschema import Draft7Validator

from tests.support.kafka import build_java_command
from topicstream.schemas.generate import SPECS_DIRECTORY
from topicstream.schemas.reasons import REASONS

CHANNELS = json.loads((SPECS_DIRECTORY / "asyncapi.json").read_text())["channels"]
TOPIC_EVENT_SCHEMA = json.loads((SPECS_DIRECTORY / "topic-event.schema.json").read_text())


def assert_matches_schema(schema, instance):
    Draft7Validator(schema | {"additionalProperties": False}).validate(instance)


def assert_headers_match_spec(channel, headers):
    [message] = CHANNELS[channel]["messages"].values()
    assert_matches_schema(message["headers"], headers)


def test_worker_with_kafka_console_clients_publishes_topic_event(deployment, java_tools):
    def run_console_tool(class_name, topic, *options, stdin=""):
        connection_options = ["--bootstrap-server", deployment.settings.bootstrap_servers, "--topic", topic]
        command = build_java_command(f"org.apache.kafka.tools.{class_name}", *connection_options, *options)
        return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", check=True).stdout

    deployment.start_worker()
    settings = deployment.settings
    key_options = ["--reader-property", "parse.key=true"]
    update_line = 'acme\t{"labels": ["\\u00c9conomie"]}\n'
    run_console_tool("ConsoleProducer", settings.updates_topic, *key_options, stdin=update_line)
    event_line = 'k\t{"id": 1, "tenant": "acme", "text": "Rates rose."}\n'
    run_console_tool(
        "ConsoleProducer", settings.text_topic, *key_options, "--compression-codec", "zstd", stdin=event_line
    )
    format_options = ["--formatter-property", "print.key=true", "--formatter-property", "print.headers=true"]
    output = run_console_tool(
        "consumer.ConsoleConsumer", settings.output_topic, "--from-beginning", "--max-messages", 1, *format_options
    )

    headers, key, value = output.splitlines()[-1].split("\t")
    assert_headers_match_spec("topic-events", dict(header.split(":", 1) for header in headers.split(",")))
    topic_event = json.loads(value)
    assert (key, topic_event["id"], topic_event["topics"][0]["name"]) == ("k", "1", "Économie")


def test_worker_output_read_by_confluent_kafka_matches_published_specs(deployment, tiny_model):
    worker = deployment.start_worker(tiny_model)
    deployment.put_taxonomy("acme", {"labels": ["finance", {"name": "bank", "parent": "finance"}], "threshold": 0})
    event = {"tenant": "acme", "text": "the bank " * 5_000, "metadata": {"url": "u"}}
    deployment.send_events(event, b"{", headers={"traceparent": "00-1-2-01"})

    [result] = deployment.results.wait_for_records(1)
    assert_matches_schema(TOPIC_EVENT_SCHEMA, result.json)
    assert {topic["id"]: topic["path"] for topic in result.json["topics"]} == {"finance": [], "bank": ["finance"]}
    assert_headers_match_spec("topic-events", {name: value.decode() for name, value in result.headers.items()})

    [dead_letter] = deployment.dead_letters.wait_for_records(1)
    error_headers = {name: value.decode() for name, value in dead_letter.headers.items() if name != "traceparent"}
    assert_headers_match_spec("dead-letters", error_headers)
    assert {sample.labels["reason"] for sample in worker.get_samples() if "reason" in sample.labels} == REASONS.keys()
