"""Consumes a topic with confluent-kafka, which shares no code with the worker's consumer."""

import orjson
from confluent_kafka import Consumer, TopicPartition

from tests.support.waiting import DEFAULT_TIMEOUT_SECONDS, wait_until


class TopicRecorder:
    """A consumer that reads `first_topic_id` from offset 0 and accumulates its records in `records`."""

    def __init__(self, client_config, topic, partition_count):
        self.records = []
        self.consumer = Consumer(
            client_config | {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        )
        self._topic = topic
        self._partitions = [TopicPartition(topic, index, 0) for index in range(partition_count)]
        self._next_offsets = [0] * partition_count
        self._is_assigned = False

    def poll(self, timeout_seconds=0.02):
        """Consume for up to `timeout_seconds` seconds, and return the new records."""
        if not self._is_assigned:
            self.consumer.assign(self._partitions)
            self._is_assigned = True
        new_records = [
            Record(message) for message in self.consumer.consume(10_000, timeout_seconds) if not message.error()
        ]
        for record in new_records:
            self._next_offsets[record.partition] = record.offset + 1
        self.records += new_records
        return new_records

    def wait_for_records(self, count):
        """Poll until at least `count` records have been read, and return all of them."""
        self._poll_until(lambda: len(self.records) >= count, f"{count} records")
        return self.records

    def wait_for_event(self, id):
        """Poll until a record whose event has this `id` has been read, and return the first such record."""
        return self._poll_until(
            lambda: next((record for record in self.records if record.id == id), None), f"the event {id!r}"
        )

    def read_all_records(self):
        """Poll until every partition has been read up to its current end offset, and return all the records."""
        end_offsets = [
            self.consumer.get_watermark_offsets(partition, timeout=DEFAULT_TIMEOUT_SECONDS)[1]
            for partition in self._partitions
        ]
        self._poll_until(
            lambda: all(
                offset >= end_offset for offset, end_offset in zip(self._next_offsets, end_offsets, strict=True)
            ),
            f"the end offsets {end_offsets}",
        )
        return self.records

    def close(self):
        self.consumer.close()

    def _poll_until(self, condition, description):
        """Poll until `condition()` is truthy, and return its value. Fail after DEFAULT_TIMEOUT_SECONDS."""

        def poll_and_check():
            self.poll()
            return condition()

        return wait_until(poll_and_check, f"{description} in {self._topic}")


class Record:
    """A consumed message, with accessors for the fields of topic events and dead letters."""

    __slots__ = ("_json", "message", "offset", "partition")

    def __init__(self, message):
        self.message = message
        self.partition = message.partition()
        self.offset = message.offset()
        self._json = None

    @property
    def json(self):
        self._json = self._json or orjson.loads(self.message.value())
        return self._json

    @property
    def id(self):
        return self.json.get("id")

    @property
    def first_topic_id(self):
        """The id of the topic event's first topic (not the Kafka topic)."""
        return self.json["topics"][0]["id"]

    @property
    def headers(self):
        return dict(self.message.headers() or [])

    @property
    def reason(self):
        return self.headers["error.reason"].decode()
