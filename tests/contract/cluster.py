"""Write and read raw Kafka records, and run a worker process on a set of topics."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import contextmanager

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.contract.cli import invoke_cli, parse_json_lines
from tests.contract.samples import read_sample

TIMEOUT_SECONDS = 120
# Below the size of one stored dead letter's value, so that `replay` counts it as `too_large`.
REPLAY_MAX_MESSAGE_BYTES = 1000


def wait_until(condition, description):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Timed out after {TIMEOUT_SECONDS} s waiting for {description}"
        time.sleep(0.05)
    return result


class Cluster:
    """Single-partition topics with unique names. A record is a dict of `key`, `value` and `headers`, as UTF-8 text."""

    def __init__(self, address, text_topic=None):
        self.group_id = f"contract-{uuid.uuid4().hex[:8]}"
        self.topics = {
            role: f"{self.group_id}-{role}" for role in ("text", "output", "updates", "table", "dead_letter")
        }
        self.topics["text"] = text_topic or self.topics["text"]
        self.environment = {f"TOPICSTREAM_{role.upper()}_TOPIC": topic for role, topic in self.topics.items()}
        self.environment |= {"TOPICSTREAM_BOOTSTRAP_SERVERS": address, "TOPICSTREAM_GROUP_ID": self.group_id}
        self.topics["replay_log"] = f"{self.topics['dead_letter']}-replayed"
        self._client_config = {"bootstrap.servers": address, "log_level": 0}
        self.admin = AdminClient(self._client_config)

    def create_topics(self, **max_message_bytes):
        """Create the missing topics. `max_message_bytes` maps a topic's role to its `max.message.bytes`."""
        topics = []
        for role, name in self.topics.items():
            config = {"cleanup.policy": "compact"} if role in ("table", "replay_log") else {}
            config["max.message.bytes"] = str(max_message_bytes.get(role, 1_000_000))
            topics.append(NewTopic(name, 1, 1, config=config))
        for future in self.admin.create_topics(topics).values():
            try:
                future.result()
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise
        wait_until(lambda: self.list_topics() >= set(self.topics.values()), "topic creation")
        return self

    def delete_topics(self):
        for future in self.admin.delete_topics(list(self.topics.values())).values():
            future.result()
        wait_until(lambda: self.list_topics().isdisjoint(self.topics.values()), "topic deletion")

    def list_topics(self):
        return set(self.admin.list_topics(timeout=TIMEOUT_SECONDS).topics)

    def write_records(self, role, records):
        errors = []
        producer = Producer(
            self._client_config | {"enable.idempotence": True, "on_delivery": lambda error, _: errors.append(error)}
        )
        for record in records:
            headers = [tuple(header) for header in record.get("headers", ())]
            producer.produce(self.topics[role], record["value"], record.get("key"), headers=headers)
        producer.flush(TIMEOUT_SECONDS)
        assert errors == [None] * len(records)

    def read_records(self, role, min_count=0):
        """Return all of the topic's records, after waiting until it has at least `min_count`."""
        consumer = Consumer(self._client_config | {"group.id": "unused", "enable.auto.commit": False})
        partition = TopicPartition(self.topics[role], 0, 0)
        messages = []

        def has_read_all():
            messages.extend(message for message in consumer.consume(1000, 0.05) if not message.error())
            start_offset, end_offset = consumer.get_watermark_offsets(partition, TIMEOUT_SECONDS)
            return len(messages) >= max(min_count, end_offset - start_offset)

        try:
            consumer.assign([partition])
            wait_until(has_read_all, f"{min_count} records in {partition.topic}")
        finally:
            consumer.close()
        return [
            {
                "key": _decode_bytes(message.key()),
                "value": _decode_bytes(message.value()),
                "headers": [[name, _decode_bytes(value)] for name, value in message.headers() or ()],
            }
            for message in messages
        ]

    def invoke_cli(self, *arguments, **options):
        return invoke_cli(*arguments, environment=self.environment, **options)

    def list_taxonomies(self):
        return parse_json_lines(self.invoke_cli("taxonomy", "list"))

    def tail_dead_letters(self):
        return parse_json_lines(self.invoke_cli("tail", "--dead-letters", "--from-beginning", "--no-follow"))

    def replay_dead_letters(self):
        """Return the report. The command fails, because some stored dead letters are `source_gone` or `too_large`."""
        return json.loads(self.invoke_cli("replay", expect_error=True))

    @contextmanager
    def run_worker(self, model_directory, working_directory):
        """Yield a function that returns the body of an HTTP GET for a path, once the worker is ready."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TOPICSTREAM_")}
        environment |= self.environment | {"TOPICSTREAM_HTTP_PORT": "0", "TOPICSTREAM_UNKNOWN_TENANT_GRACE": "0"}
        command = [sys.executable, "-m", "topicstream", "worker", "--model", model_directory, "--device", "cpu"]
        log_path = working_directory / "worker.log"
        with log_path.open("wb") as log:
            process = subprocess.Popen(command, env=environment, cwd=working_directory, stdout=log, stderr=log)

        def find_url():
            assert process.poll() is None, log_path.read_text()
            return re.search(r"http://127\.0\.0\.1:\d+", log_path.read_text())

        def fetch_path(path):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(find_url()[0] + path, timeout=TIMEOUT_SECONDS) as response:
                return response.read().decode()

        try:
            wait_until(find_url, "the worker's HTTP port")
            # The lag series appears once the worker owns a partition.
            wait_until(lambda: re.search(r'(?m)^\w+\{\w+="0"\}', fetch_path("/metrics")), "partition assignment")
            yield fetch_path
        finally:
            process.kill()
            process.wait()


def restore_table(address):
    """Return new topics that hold the stored taxonomy table."""
    cluster = Cluster(address).create_topics()
    cluster.write_records("table", read_sample("kafka/table.json"))
    return cluster


def restore_dead_letters(address):
    """Return new topics that hold the stored table, dead letters and replay log.

    The text topic keeps its stored name, which the replay log's hashes include, so test runs on one broker share it.
    """
    dead_letters = read_sample("kafka/dead_letter.json")
    text_topic = dict(dead_letters[0]["headers"])["error.topic"]
    cluster = Cluster(address, text_topic).create_topics(text=REPLAY_MAX_MESSAGE_BYTES)
    for role in ("table", "dead_letter", "replay_log"):
        cluster.write_records(role, read_sample(f"kafka/{role}.json"))
    return cluster


def _decode_bytes(content):
    return None if content is None else content.decode()
