"""Resends the source record of each dead letter to the input topic, skipping those that were already replayed."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from enum import StrEnum

from aiokafka import ConsumerRecord

from topicstream.schemas.errors import InvalidInputError
from topicstream.stream.client.replay_log import ReplayLog, compute_fingerprint
from topicstream.stream.kafka.cluster import Cluster
from topicstream.stream.kafka.dead_letters import DeadLetter
from topicstream.stream.kafka.reader import TopicReader
from topicstream.stream.kafka.records import get_origin_id
from topicstream.stream.kafka.writer import TopicWriter, WriterRecord

# Bounds memory: a record is read from its source topic only if it was too large to copy into its dead letter.
MAX_SOURCE_RECORDS_PER_BATCH = 8

_ReplayBatch = dict[int, tuple[DeadLetter, WriterRecord]]  # keyed by fingerprint


class SkipReason(StrEnum):
    """The reason that a dead letter was not replayed although the filter did not exclude it.

    The values are published as the keys of `left` in the JSON output of the `replay` command.
    """

    ALREADY_REPLAYED = "already_replayed"
    NO_TAXONOMY = "no_taxonomy"
    FAILED_AGAIN = "failed_again"
    NOT_AN_EVENT = "not_an_event"
    SOURCE_GONE = "source_gone"
    TOO_LARGE = "too_large"


@dataclass(frozen=True)
class ReplayFilter:
    """Selects dead letters. An empty `reasons` or `tenants` matches every value."""

    reasons: Collection[str] = ()
    tenants: Collection[str] = ()
    include_repeated_failures: bool = False  # also select records that failed again after a replay

    def is_match(self, dead_letter: DeadLetter) -> bool:
        matches_reason = not self.reasons or dead_letter.reason in self.reasons
        return matches_reason and (not self.tenants or dead_letter.tenant in self.tenants)


@dataclass
class ReplayReport:
    sent_counts: Counter[str] = field(default_factory=Counter)  # keyed by the dead letter's reason code
    skipped_counts: Counter[SkipReason] = field(default_factory=Counter)


class Replay:
    """Reads only the dead letters that exist when `run` starts, so it terminates even if records fail again."""

    def __init__(self, cluster: Cluster, replay_filter: ReplayFilter, *, dry_run: bool = False) -> None:
        self.report = ReplayReport()
        self._cluster = cluster
        self._filter = replay_filter
        self._dry_run = dry_run
        self._replay_log = ReplayLog(cluster)
        self._known_tenants: Collection[str] = ()
        self._writer: TopicWriter | None = None
        self._source_reader: TopicReader | None = None

    async def run(self, on_progress: Callable[[int, int], object] = lambda *_: None) -> ReplayReport:
        """Replay the selected dead letters, and call `on_progress(read_count, total_count)` after each fetch."""
        reader = await self._cluster.open_reader(self._cluster.settings.dead_letter_topic)
        offset_ranges = await reader.fetch_offset_ranges()
        await self._replay_log.load_fingerprints(offset_ranges)
        self._known_tenants = set(await self._cluster.read_table())
        read_count, total_count = 0, sum(map(len, offset_ranges.values()))
        async for records in reader.read_ranges(offset_ranges):
            batch: _ReplayBatch = {}
            source_record_count = 0
            for record in records:
                dead_letter = self._select_dead_letter(record, batch)
                if dead_letter and (replay_record := await self._build_replay_record(dead_letter, record)):
                    batch[compute_fingerprint(dead_letter)] = dead_letter, replay_record
                    source_record_count += dead_letter.omitted
                if batch and (source_record_count == MAX_SOURCE_RECORDS_PER_BATCH or record is records[-1]):
                    await _await_shielded(asyncio.create_task(self._send_batch(batch, record)))
                    batch, source_record_count = {}, 0
            read_count += len(records)
            on_progress(read_count, total_count)
        return self.report

    def _select_dead_letter(self, record: ConsumerRecord, batch: _ReplayBatch) -> DeadLetter | None:
        """Return the dead letter in `record` if it is to be replayed. Count any skip reason in `report`."""
        try:
            dead_letter = DeadLetter.from_record(record)
        except InvalidInputError:
            self.report.skipped_counts[SkipReason.NOT_AN_EVENT] += 1
            return None
        if not self._filter.is_match(dead_letter):
            return None
        if skip_reason := self._get_skip_reason(dead_letter, batch):
            self.report.skipped_counts[skip_reason] += 1
            return None
        return dead_letter

    def _get_skip_reason(self, dead_letter: DeadLetter, batch: _ReplayBatch) -> SkipReason | None:
        # A rejected taxonomy update is never replayed, because it could overwrite a newer taxonomy.
        if dead_letter.topic != self._cluster.settings.text_topic:
            return SkipReason.NOT_AN_EVENT
        fingerprint = compute_fingerprint(dead_letter)
        if fingerprint in self._replay_log.fingerprints or fingerprint in batch:
            return SkipReason.ALREADY_REPLAYED
        if dead_letter.reason == "unknown_tenant":
            return None if dead_letter.tenant in self._known_tenants else SkipReason.NO_TAXONOMY
        is_first_failure = dead_letter.origin.startswith(f"{dead_letter.location}:")
        return None if is_first_failure or self._filter.include_repeated_failures else SkipReason.FAILED_AGAIN

    async def _build_replay_record(self, dead_letter: DeadLetter, record: ConsumerRecord) -> WriterRecord | None:
        """Rebuild the source record of `dead_letter`, or return None if it was omitted and no longer exists.

        The partition is explicit, because the original producer may have used a different partitioner.
        """
        if not dead_letter.omitted:
            return WriterRecord(record.key, record.value, dead_letter.build_replay_headers(), dead_letter.partition)
        if source := await self._read_source_record(dead_letter):
            return WriterRecord(
                source.key, source.value, dead_letter.build_replay_headers(source.headers), source.partition
            )
        self.report.skipped_counts[SkipReason.SOURCE_GONE] += 1
        return None

    async def _read_source_record(self, dead_letter: DeadLetter) -> ConsumerRecord | None:
        reader = self._source_reader = self._source_reader or await self._cluster.open_reader(dead_letter.topic)
        if dead_letter.offset not in (await reader.fetch_offset_ranges()).get(dead_letter.partition, ()):
            return None
        offset_ranges = {dead_letter.partition: range(dead_letter.offset, dead_letter.offset + 1)}
        candidates = [record async for records in reader.read_ranges(offset_ranges) for record in records]
        # If the topic was deleted and re-created, this offset belongs to a different record.
        return candidates[0] if candidates and get_origin_id(candidates[0]) == dead_letter.origin else None

    async def _send_batch(self, batch: _ReplayBatch, last_record: ConsumerRecord) -> None:
        """Send `batch`, then log its fingerprints. A crash between the two steps duplicates records and loses none."""
        if self._dry_run:
            sent_fingerprints = list(batch)
            self._replay_log.fingerprints.update(sent_fingerprints)
        else:
            await self._replay_log.open_writer()
            self._writer = self._writer or await self._cluster.open_writer(self._cluster.settings.text_topic)
            offsets = await self._writer.write_records([record for _, record in batch.values()])
            sent_fingerprints = [
                fingerprint for fingerprint, offset in zip(batch, offsets, strict=True) if offset is not None
            ]
            await self._replay_log.append_fingerprints(sent_fingerprints, last_record)
        self.report.sent_counts.update(batch[fingerprint][0].reason for fingerprint in sent_fingerprints)
        self.report.skipped_counts += Counter({SkipReason.TOO_LARGE: len(batch) - len(sent_fingerprints)})


async def _await_shielded(task: asyncio.Task[None]) -> None:
    """Await `task`, and defer a cancellation (Ctrl-C) until it has finished."""
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise
