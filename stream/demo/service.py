"""Runs a broker, a worker and a client in one process. The client sends events and waits for their outcomes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from aiokafka import ConsumerRecord

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.demo.broker import run_embedded_broker
from topicstream.stream.kafka.cluster import connect_cluster
from topicstream.stream.kafka.dead_letters import DeadLetter
from topicstream.stream.kafka.reader import TopicReader
from topicstream.stream.kafka.settings import KafkaSettings
from topicstream.stream.kafka.writer import TopicWriter, WriterRecord
from topicstream.stream.taxonomies.repository import update_taxonomies
from topicstream.stream.worker.settings import WorkerSettings
from topicstream.stream.worker.worker import Worker

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier

Outcome = bytes | DeadLetter  # a serialized topic event, or a dead letter

UPDATE_TIMEOUT_SECONDS = 120
THREAD_JOIN_TIMEOUT_SECONDS = 10


def build_demo_settings(**overrides: Any) -> WorkerSettings:
    """Return worker settings with `overrides`, and with every Kafka setting at its default.

    The environment may configure a real cluster, whose address, topics and credentials must not apply to the demo.
    """
    fields = {name: field.default for name, field in KafkaSettings.model_fields.items()}
    fields.update(embedded_broker=True, drain_timeout=0, **overrides)
    return WorkerSettings(**fields)


@asynccontextmanager
async def run_demo(settings: WorkerSettings, classifiers: Mapping[str, "Classifier"]) -> AsyncIterator["Demo"]:
    """Start an embedded broker and a worker with `classifiers`, and yield a client for them."""
    async with AsyncExitStack() as stack:
        settings = settings.model_copy(update={"bootstrap_servers": stack.enter_context(run_embedded_broker())})
        worker, stop_event = Worker(settings, classifiers), asyncio.Event()
        worker_task = asyncio.create_task(worker.run(stop_event))
        stack.callback(worker.join_model_threads, THREAD_JOIN_TIMEOUT_SECONDS)
        stack.push_async_callback(lambda: asyncio.gather(worker_task, return_exceptions=True))
        stack.callback(stop_event.set)

        cluster = await stack.enter_async_context(connect_cluster(settings))
        demo = Demo(settings, await cluster.open_writer(settings.text_topic), worker_task, worker.ready)
        for topic, parse_outcome in (
            (settings.output_topic, attrgetter("value")),
            (settings.dead_letter_topic, DeadLetter.from_record),
        ):
            stack.callback(demo.start_collector(await cluster.open_reader(topic), parse_outcome).cancel)
        yield demo


class Demo:
    """The demo's client. Callers must keep the events in flight, and their results, below RETAINED_BYTES."""

    def __init__(
        self, settings: KafkaSettings, writer: TopicWriter, worker_task: asyncio.Task[None], worker_ready: asyncio.Event
    ) -> None:
        self._settings = settings
        self._writer = writer
        self._worker_ready = worker_ready
        self._background_tasks = [worker_task]
        self._write_lock = asyncio.Lock()
        self._key_counter = count()
        self._pending_outcomes: dict[bytes, asyncio.Future[Outcome]] = {}  # by record key

    async def put_taxonomies(self, taxonomies: Mapping[str, Taxonomy]) -> None:
        """Store `taxonomies`, which is keyed by tenant, and wait until the worker is ready."""
        async with connect_cluster(self._settings) as cluster:
            await self._await_or_raise_failure(update_taxonomies(cluster, taxonomies, UPDATE_TIMEOUT_SECONDS))
        await self._await_or_raise_failure(self._worker_ready.wait())

    async def tag_events(self, events: Sequence[bytes]) -> list[Outcome]:
        """Send `events`, and return their outcomes in the same order."""
        return await self._tag_keyed_events([b"%d" % next(self._key_counter) for _ in events], events)

    async def tag_large_event(self, event: bytes, small_event: bytes) -> list[Outcome]:
        """Send `event`, and return a list that contains its outcome.

        The broker can lose a large record that directly follows another. An invalid event and `small_event` are sent
        first with the same key, which puts a small record in each partition that `event` or its outcome can reach.
        """
        for value in (b"{}", small_event, event):
            outcomes = await self._tag_keyed_events([b"large"], [value])
        return outcomes

    def start_collector(
        self, reader: TopicReader, parse_outcome: Callable[[ConsumerRecord], Outcome]
    ) -> asyncio.Task[None]:
        """Start a task that resolves the pending outcome of each record from `reader`. The caller must cancel it."""

        async def collect_outcomes() -> None:
            async for records in reader.follow_partitions(dict.fromkeys(await reader.fetch_offset_ranges(), 0)):
                for record in records:
                    if future := self._pending_outcomes.pop(record.key, None):
                        future.set_result(parse_outcome(record))

        self._background_tasks.append(task := asyncio.create_task(collect_outcomes()))
        return task

    async def _tag_keyed_events(self, keys: list[bytes], events: Sequence[bytes]) -> list[Outcome]:
        futures = {key: asyncio.Future[Outcome]() for key in keys}
        self._pending_outcomes.update(futures)
        async with self._write_lock:
            await self._writer.write_records(list(map(WriterRecord, keys, events)))
        await self._await_or_raise_failure(asyncio.wait(futures.values()))
        return [future.result() for future in futures.values()]

    async def _await_or_raise_failure(self, awaitable: Awaitable[object]) -> None:
        """Await `awaitable`, but raise as soon as the worker or a collector ends, since it would then never complete.

        A TaskGroup cannot do this: it interrupts only the task that entered it, and callers run in other tasks.
        """
        task: asyncio.Future[Any] = asyncio.ensure_future(awaitable)
        try:
            done_tasks, _ = await asyncio.wait([task, *self._background_tasks], return_when=asyncio.FIRST_COMPLETED)
            if task not in done_tasks:
                done_tasks.pop().result()
                raise asyncio.CancelledError
            task.result()
        finally:
            task.cancel()
