"""Stores the fingerprints of replayed dead letters in the compacted topic `<dead_letter_topic>-replayed`.

Consumer group offsets cannot record this: a replay selects a non-contiguous subset of a partition, and offsets expire.

Each entry is a JSON object with the keys `format`, `marks` (the fingerprints of one batch), and `partition` and
`offset` (of the last dead letter that was read for that batch).
"""

import hashlib
import uuid
from collections.abc import Mapping

import orjson
from aiokafka import ConsumerRecord

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.kafka.cluster import Cluster
from topicstream.stream.kafka.dead_letters import DeadLetter
from topicstream.stream.kafka.records import format_record_location
from topicstream.stream.kafka.writer import TopicWriter, WriterRecord

FORMAT_VERSION = 1


def compute_fingerprint(dead_letter: DeadLetter) -> int:
    """Hash the source location and origin of `dead_letter`. The result is stored, so the hash input must not change.

    Duplicates from a restarted worker have the same fingerprint. A replayed record that fails again has a new one.
    """
    hash_input = f"{dead_letter.location} {dead_letter.origin}".encode()
    return int.from_bytes(hashlib.blake2b(hash_input, digest_size=8).digest())


class ReplayLog:
    def __init__(self, cluster: Cluster) -> None:
        self.fingerprints: set[int] = set()
        self._cluster = cluster
        self._topic = f"{cluster.settings.dead_letter_topic}-replayed"
        self._expired_keys: set[bytes] = set()
        self._writer: TopicWriter | None = None

    async def load_fingerprints(self, dead_letter_ranges: Mapping[int, range]) -> None:
        """Read the log into `fingerprints`. An entry that precedes `dead_letter_ranges` is expired and not loaded."""
        if not self._cluster.has_topic(self._topic):
            return
        reader = await self._cluster.open_reader(self._topic)
        latest_records = {
            record.key: record
            async for records in reader.read_ranges(await reader.fetch_offset_ranges())
            for record in records
        }
        for record in latest_records.values():
            if record.value is not None:
                self._load_record(record, dead_letter_ranges)

    async def open_writer(self) -> None:
        """Create the topic if it is missing, and write a tombstone for each expired entry.

        At least one tombstone is written, so a missing Write permission fails before any record is replayed.
        """
        if self._writer:
            return
        if not self._cluster.has_topic(self._topic):
            await self._cluster.create_compacted_topic(self._topic)
        self._writer = await self._cluster.open_writer(self._topic)
        await self._writer.write_records([WriterRecord(key, None) for key in self._expired_keys or [b"none"]])

    async def append_fingerprints(self, fingerprints: list[int], last_record: ConsumerRecord) -> None:
        """Write an entry for `fingerprints`, which expires when Kafka deletes the dead letter `last_record`."""
        assert self._writer
        entry = {
            "format": FORMAT_VERSION,
            "partition": last_record.partition,
            "offset": last_record.offset,
            "marks": fingerprints,
        }
        [offset] = await self._writer.write_records([WriterRecord(uuid.uuid4().hex.encode(), orjson.dumps(entry))])
        if offset is None:
            raise TopicstreamError(f"The topic {self._topic} requires a max.message.bytes of at least 100000.")
        self.fingerprints.update(fingerprints)

    def _load_record(self, record: ConsumerRecord, dead_letter_ranges: Mapping[int, range]) -> None:
        location = format_record_location(record)
        try:
            entry = orjson.loads(record.value)
            if (format_version := int(entry["format"])) != FORMAT_VERSION:
                raise TopicstreamError(
                    f"The record at {location} is in replay format {format_version}; "
                    f"this release reads {FORMAT_VERSION}."
                )
            if entry["offset"] < dead_letter_ranges.get(entry["partition"], range(0)).start:
                self._expired_keys.add(record.key)
            else:
                self.fingerprints.update(entry["marks"])
        except (ValueError, KeyError, TypeError):
            raise TopicstreamError(
                f"The record at {location} is not a replay log entry, so the set of replayed dead letters is unknown."
            ) from None
