"""Tracks the events that are fetched but not yet acknowledged, and computes the committable offsets from them."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from topicstream.stream.pipeline.pending_events import PendingEvent, ScoringTask

MAX_DEFERRED_EVENTS = 50_000
MAX_QUEUED_BYTES = 32 * 2**20


@dataclass(eq=False, slots=True)
class Batch:
    events: list[PendingEvent] = field(default_factory=list)
    scoring_tasks: list[ScoringTask] = field(default_factory=list)  # one per event that has no outcome yet
    cost: float = 0.0  # estimated, in full micro-batches
    is_scored: bool = False


class Backlog:
    """An event moves from `queued`, optionally through `deferred`, into a batch in `in_flight`.

    An event whose taxonomy is not ready is deferred, so that it delays only the later events with the same key.
    """

    def __init__(self) -> None:
        self.queued: deque[PendingEvent] = deque()
        self.deferred: list[PendingEvent] = []
        self.deferred_keys: set[bytes] = set()
        self.in_flight: deque[Batch] = deque()
        self.acknowledged_count = 0
        self._queued_bytes = 0  # includes the deferred events
        self._fetch_positions: dict[int, int] = {}  # by partition
        self._max_started_offsets: dict[int, int] = {}  # by partition
        self._is_draining = False
        self._is_closed = False
        self._state_changed = asyncio.Event()

    def add_events(self, events: list[PendingEvent], positions: dict[int, int]) -> None:
        """Queue `events`, unless the backlog is draining or closed.

        `positions` maps each partition to its next offset, which can be past aborted records and transaction markers.
        """
        if self._is_draining or self._is_closed:
            return
        self.queued += events
        self._queued_bytes += _count_record_bytes(events)
        self._fetch_positions |= positions
        self.notify_waiters()

    def defer_event(self, event: PendingEvent) -> None:
        self.deferred.append(event)
        if event.record.key is not None:
            self.deferred_keys.add(event.record.key)

    def requeue_deferred(self) -> None:
        """Move the deferred events to the front of `queued`, in order, so that the batcher evaluates them again."""
        self.queued.extendleft(reversed(self.deferred))
        self.deferred.clear()
        self.deferred_keys.clear()
        self.notify_waiters()

    def start_batch(self, batch: Batch) -> None:
        """Mark `batch` as in flight. The caller has already removed its events from `queued`."""
        self.in_flight.append(batch)
        self._queued_bytes -= _count_record_bytes(batch.events)
        for partition, offset in {event.record.partition: event.record.offset for event in batch.events}.items():
            self._max_started_offsets[partition] = max(offset, self._max_started_offsets.get(partition, -1))
        self.notify_waiters()

    def acknowledge_batch(self, batch: Batch) -> None:
        self.in_flight.remove(batch)
        self.acknowledged_count += len(batch.events)
        self.notify_waiters()

    def get_committable_offsets(self) -> dict[int, int]:
        """Return, for each partition, the offset below which every record is acknowledged."""
        offsets = dict(self._fetch_positions)
        for event in chain(self.queued, self.deferred, *(batch.events for batch in self.in_flight)):
            record = event.record
            if record.offset < offsets.get(record.partition, 0):
                offsets[record.partition] = record.offset
        return offsets

    async def drain(self, timeout_seconds: float) -> None:
        """Stop accepting events, and wait until all events up to each partition's last started offset are acknowledged.

        Later events are discarded and stay uncommitted, so a commit after the drain causes no duplicates. Returns
        without an error after `timeout_seconds`.
        """
        self._is_draining = True
        self.requeue_deferred()
        unstarted_events, self.queued = self.queued, deque()
        for event in unstarted_events:
            partition, offset = event.record.partition, event.record.offset
            if offset < self._max_started_offsets.get(partition, -1):
                self.queued.append(event)
            else:
                self._fetch_positions[partition] = min(offset, self._fetch_positions[partition])
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self.wait_until(lambda: not (self.queued or self.deferred or self.in_flight))

    def reset(self) -> None:
        """Discard the state of the revoked partitions. Their next owner starts from the committed offsets."""
        self.requeue_deferred()
        self.queued.clear()
        self._fetch_positions.clear()
        self._max_started_offsets.clear()
        self._queued_bytes = 0
        self._is_draining = False

    def close(self) -> None:
        """Stop accepting events permanently. Unlike `drain`, this is not undone by `reset`."""
        self._is_closed = True

    async def wait_for_capacity(self, max_queued_count: int) -> None:
        """Wait until fewer than `max_queued_count` events are queued and the backlog is below its size limits."""
        await self.wait_until(
            lambda: (
                not self._is_closed
                and len(self.queued) < max_queued_count
                and len(self.deferred) < MAX_DEFERRED_EVENTS
                and self._queued_bytes < MAX_QUEUED_BYTES
            )
        )

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait until `condition` returns a true value. It is evaluated again after each `notify_waiters` call."""
        while not condition():
            self._state_changed.clear()
            await self._state_changed.wait()

    def notify_waiters(self) -> None:
        self._state_changed.set()


def _count_record_bytes(events: list[PendingEvent]) -> int:
    byte_count = 0
    for event in events:
        record = event.record
        byte_count += record.serialized_key_size + record.serialized_value_size + 2  # a null key or value has size -1
        for name, value in record.headers:
            byte_count += len(name) + len(value or b"")
    return byte_count
