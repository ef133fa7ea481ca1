"""The taxonomy table: a compacted topic that every reader loads completely, without a consumer group.

It is not a Faust GlobalTable, because GlobalTable recovery drops input events, and its updates queue behind them.
"""

import logging
from dataclasses import dataclass
from typing import Self

import orjson
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy, parse_taxonomy
from topicstream.stream.kafka.compat import header_decoding
from topicstream.stream.kafka.records import ProducerRecord, format_record_location
from topicstream.stream.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True, slots=True)
class TableEntry:
    """One tenant's row. The taxonomy is parsed only on demand, which keeps startup time and memory low."""

    tenant: str
    json: bytes | None  # None if the tenant was deleted
    version: str
    update_offset: int  # offset of the source record in the updates topic
    update_timestamp: int  # timestamp of that record, in milliseconds

    @classmethod
    def from_update(cls, tenant: str, taxonomy: Taxonomy | None, update: ConsumerRecord) -> Self:
        if taxonomy is None:
            return cls(tenant, None, "", update.offset, update.timestamp)
        return cls(tenant, taxonomy.to_json(), taxonomy.version, update.offset, update.timestamp)

    @classmethod
    def from_record(cls, record: ConsumerRecord) -> Self | None:
        """Parse `record`, or return None if it lacks the key and headers that a worker writes.

        Raises TopicstreamError if its `table.format` header is not FORMAT_VERSION.
        """
        headers = dict(record.headers)
        try:
            if (format_version := int(headers["table.format"])) != FORMAT_VERSION:
                raise TopicstreamError(
                    f"Topic {record.topic} contains a taxonomy in table format {format_version}; "
                    f"this release reads {FORMAT_VERSION}."
                )
            offset, timestamp = int(headers["update.offset"]), int(headers["update.timestamp"])
            return cls(record.key.decode(), record.value, headers["taxonomy.version"].decode(), offset, timestamp)
        except (KeyError, ValueError, TypeError, AttributeError):
            return None

    def to_record(self, topic: str, source: ConsumerRecord) -> ProducerRecord:
        headers = {
            "table.format": FORMAT_VERSION,
            "taxonomy.version": self.version,
            "update.offset": self.update_offset,
            "update.timestamp": self.update_timestamp,
        }
        encoded_headers = [(name, str(value).encode()) for name, value in headers.items()]
        return ProducerRecord(topic, self.tenant.encode(), self.json, encoded_headers, source, self.tenant)

    def parse_taxonomy(self) -> Taxonomy:
        try:
            return parse_taxonomy(orjson.loads(self.json or b""))
        except orjson.JSONDecodeError:
            return parse_taxonomy(None)  # raises InvalidInputError

    def is_older_than(self, other: "TableEntry") -> bool:
        # The timestamp is compared too, because offsets restart at 0 when the updates topic is recreated.
        return self.update_offset < other.update_offset and self.update_timestamp <= other.update_timestamp


class TableReader:
    """Consumes the table topic into `entries`, which contains only the tenants that currently have a taxonomy."""

    def __init__(self, settings: KafkaSettings) -> None:
        header_decoding.patch_header_decoding()
        self.entries: dict[str, TableEntry] = {}
        # The record to republish for each tenant whose last record in the topic is malformed or stale. A worker that
        # has lost its updates partition in a rebalance can still write a stale record.
        self.repair_records: dict[str, ProducerRecord] = {}
        self._positions: dict[TopicPartition, int] = {}
        self._latest_entries: dict[str, TableEntry] = {}  # includes deleted tenants
        self._topic = settings.table_topic
        self._consumer = AIOKafkaConsumer(
            self._topic,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=settings.get_fetch_wait_ms(),
            **settings.build_client_options(),
        )

    async def start(self) -> None:
        await self._consumer.start()

    async def close(self) -> None:
        await self._consumer.stop()

    async def read_to_end(self) -> None:
        """Read up to the topic's current end offsets."""
        end_offsets = await self._consumer.end_offsets(list(self._consumer.assignment()))
        while not self.has_reached_offsets(end_offsets):
            await self.poll_changes(timeout_seconds=0.1)

    def has_reached_offsets(self, offsets: dict[TopicPartition, int]) -> bool:
        return all(self._positions.get(partition, 0) >= offset for partition, offset in offsets.items())

    async def poll_changes(self, timeout_seconds: float) -> set[str]:
        """Wait up to `timeout_seconds` for records, apply them, and return the tenants whose entry changed."""
        records_by_partition = await self._consumer.getmany(timeout_ms=timeout_seconds * 1000)
        changed_tenants = {
            tenant
            for records in records_by_partition.values()
            for record in records
            if (tenant := self._apply_record(record))
        }
        for partition in self._consumer.assignment():
            self._positions[partition] = await self._consumer.position(partition)
        return changed_tenants

    def _apply_record(self, record: ConsumerRecord) -> str | None:
        """Update `entries` from `record` and return its tenant, or return None if `record` is malformed or stale."""
        entry = TableEntry.from_record(record)
        if entry is None:
            log.warning("Ignoring table record %s: its key or headers are invalid", format_record_location(record))
            tenant = (record.key or b"").decode(errors="replace")
        else:
            tenant = entry.tenant
        latest_entry = self._latest_entries.get(tenant)
        if entry is None or (latest_entry and entry.is_older_than(latest_entry)):
            if latest_entry:
                self.repair_records[tenant] = latest_entry.to_record(self._topic, record)
            return None
        self.repair_records.pop(tenant, None)
        self._latest_entries[tenant] = entry
        if entry.json is None:
            self.entries.pop(tenant, None)
        else:
            self.entries[tenant] = entry
        return tenant
