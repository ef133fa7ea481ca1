import asyncio
import random

import pytest
from aiokafka import ConsumerRecord

from topicstream.stream.pipeline.backlog import MAX_QUEUED_BYTES, Backlog, Batch
from topicstream.stream.pipeline.pending_events import decode_records

PARTITIONS = range(3)


def make_events(partition_offsets, value_size=2):
    return decode_records(
        ConsumerRecord("t", partition, offset, 0, 0, None, b"{}", None, -1, value_size, ())
        for partition, offset in partition_offsets
    )


class BacklogSimulation:
    """Applies random operations to a Backlog, and tracks the unacknowledged offsets independently of it."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.backlog = Backlog()
        self.positions = dict.fromkeys(PARTITIONS, 0)
        self.unacknowledged = set()  # of (partition, offset)
        self.processing_operations = [self.start_batch, self.acknowledge_batch, self.backlog.requeue_deferred]
        self.fetch_events()

    def fetch_events(self):
        partition_offsets = []
        for partition in self.rng.choices(PARTITIONS, k=self.rng.randrange(6)):
            partition_offsets.append((partition, self.positions[partition]))
            self.positions[partition] += self.rng.choice([1, 1, 1, 4])  # transactions leave gaps in the offsets
        self.unacknowledged.update(partition_offsets)
        self.backlog.add_events(make_events(partition_offsets), dict(self.positions))

    def start_batch(self):
        batch = Batch()
        for _ in range(min(4, len(self.backlog.queued))):
            event = self.backlog.queued.popleft()
            if self.rng.random() < 0.3:
                self.backlog.defer_event(event)
            else:
                batch.events.append(event)
        self.backlog.start_batch(batch)

    def acknowledge_batch(self):
        if self.backlog.in_flight:
            batch = self.backlog.in_flight[0]
            self.unacknowledged -= {(event.record.partition, event.record.offset) for event in batch.events}
            self.backlog.acknowledge_batch(batch)

    def sample_operations(self):
        return self.rng.choices([self.fetch_events, *self.processing_operations], k=100)

    def compute_expected_offsets(self):
        expected = dict(self.positions)
        for partition, offset in self.unacknowledged:
            expected[partition] = min(expected[partition], offset)
        return expected


@pytest.mark.parametrize("seed", range(50))
def test_committable_offset_equals_lowest_unacknowledged_offset(seed):
    simulation = BacklogSimulation(seed)
    for operation in simulation.sample_operations():
        operation()
        assert simulation.backlog.get_committable_offsets() == simulation.compute_expected_offsets()


@pytest.mark.parametrize("seed", range(50))
def test_drain_leaves_no_acknowledged_event_past_committable_offset(seed):
    simulation = BacklogSimulation(seed)
    backlog = simulation.backlog
    for operation in simulation.sample_operations():
        operation()
    unacknowledged_before_drain = set(simulation.unacknowledged)

    asyncio.run(backlog.drain(timeout_seconds=0))
    backlog.add_events(make_events([(0, 10**6)]), {0: 10**6 + 1})  # ignored while draining
    while backlog.queued or backlog.deferred or backlog.in_flight:
        simulation.rng.choice(simulation.processing_operations)()
        assert backlog.get_committable_offsets() == simulation.compute_expected_offsets()

    committable_offsets = backlog.get_committable_offsets()
    acknowledged_during_drain = unacknowledged_before_drain - simulation.unacknowledged
    assert all(offset < committable_offsets[partition] for partition, offset in acknowledged_during_drain)


def test_reset_clears_committable_offsets():
    backlog = Backlog()
    backlog.add_events(make_events([(0, 0), (1, 5)]), {0: 1, 1: 6})
    assert backlog.get_committable_offsets() == {0: 0, 1: 5}
    backlog.reset()
    assert backlog.get_committable_offsets() == {}


@pytest.mark.parametrize(("value_size", "expected"), [(100, True), (MAX_QUEUED_BYTES // 2, False)])
def test_wait_for_capacity_returns_only_below_byte_limit(value_size, expected):
    async def has_capacity():
        backlog = Backlog()
        backlog.add_events(make_events([(0, 0), (0, 1)], value_size), {0: 2})
        done_tasks, _ = await asyncio.wait([asyncio.create_task(backlog.wait_for_capacity(1000))], timeout=0.01)
        return bool(done_tasks)

    assert asyncio.run(has_capacity()) is expected
