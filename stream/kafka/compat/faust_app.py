"""A Faust app that fetches and acknowledges whole batches. This is the only module that imports Faust or mode.

Faust's default path spends more CPU time delivering one message to an agent than this worker spends on the whole
event, and it can commit past a record that was never processed. Here the agent fetches directly from Faust's consumer,
and Faust commits the backlog's committable offsets, periodically and before each rebalance.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, override

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord, errors
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from faust.app import BootStrategy as DefaultBootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as aiokafka_driver
from faust.types import TP
from mode.threads import WorkerThread

log = logging.getLogger(__name__)
# A Faust service logs to its class's module by default, which would put its lifecycle messages in topicstream's log.
_FAUST_LOGGER = logging.getLogger("faust")

COMMIT_INTERVAL_SECONDS = 1.0
COMMIT_TIMEOUT_SECONDS = 1.5
MAX_FETCH_BYTES = 16 * 2**20


class ConsumerSettings(Protocol):
    """The worker settings that the app reads. Timeouts are in seconds."""

    group_id: str
    text_topic: str
    session_timeout: float
    drain_timeout: float

    @property
    def servers(self) -> Sequence[str]: ...

    def build_group_consumer_options(self) -> dict[str, Any]: ...


class OffsetTracker(Protocol):
    """The backlog operations that commits and rebalances need."""

    def get_committable_offsets(self) -> dict[int, int]:
        """Return, for each partition, the offset below which every record is acknowledged."""

    async def drain(self, timeout_seconds: float) -> None:
        """Stop accepting records, and wait up to `timeout_seconds` until the started ones are acknowledged."""

    def reset(self) -> None:
        """Discard the state of all partitions."""


@dataclass(slots=True)
class FetchResult:
    records: list[ConsumerRecord]
    positions: dict[int, int]  # the next offset of each assigned partition
    rebalance_count: int  # the app's `rebalancing_count` when the fetch returned


class FetchStream(faust.Stream[bytes]):
    logger = _FAUST_LOGGER

    async def iterate_fetches(self, max_records: int) -> AsyncIterator[FetchResult]:
        """Yield fetches of up to `max_records` records.

        The caller must add each fetch to the backlog before its next `await`, where a rebalance could run.
        """
        assert isinstance(self.app, FaustApp)
        while True:
            fetch = await self.app.batch_consumer.fetch_records(max_records)
            # If the counts differ, the partitions were revoked after the consumer thread fetched these records.
            if fetch.rebalance_count == self.app.rebalancing_count:
                yield fetch


class FaustApp(faust.App):
    """Runs `agent` on the text topic. An error in `agent` or in a commit is passed to `on_fatal_error`."""

    logger = _FAUST_LOGGER

    def __init__(
        self,
        settings: ConsumerSettings,
        backlog: OffsetTracker,
        agent: Callable[[FetchStream], Awaitable[None]],
        on_fatal_error: Callable[[BaseException], None],
    ) -> None:
        self.settings = settings
        self.backlog = backlog
        self.on_fatal_error = on_fatal_error
        self._agent_task: asyncio.Task[Any] | None = None
        super().__init__(
            settings.group_id,
            loop=asyncio.get_running_loop(),
            env={},  # by default, unprefixed variables such as APP_VERSION and WEB_PORT override Faust's settings
            broker=[f"kafka://{server}" for server in settings.servers],
            broker_commit_interval=COMMIT_INTERVAL_SECONDS,
            # This sets only the threshold of Faust's slow-rebalance warning. The consumer has its own session timeout.
            broker_session_timeout=settings.session_timeout + settings.drain_timeout,
            key_serializer="raw",
            value_serializer="raw",
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            Stream=FetchStream,
            TableManager=_EmptyTableManager,
        )

        async def tag_events(stream: Any) -> None:
            # The error must not propagate: Faust would restart the agent and continue after the batch that failed.
            self._agent_task = asyncio.ensure_future(agent(stream))
            await asyncio.wait([self._agent_task])
            if not self._agent_task.cancelled() and (error := self._agent_task.exception()):
                on_fatal_error(error)
            await self.wait_until_stopped()

        self.agent(self.topic(settings.text_topic), name="tag_events")(tag_events)

    class BootStrategy(DefaultBootStrategy):
        enable_kafka_producer = False  # Faust's producer is not idempotent and does not report failures to the agent

    @property
    def batch_consumer(self) -> "_BatchConsumer":
        assert isinstance(self.consumer, _BatchConsumer)
        return self.consumer

    async def raise_when_stopped(self) -> None:
        """Wait until the app stops, then raise its crash reason, or ConsumerStoppedError if it has none."""
        await self.wait_until_stopped()
        raise self.crash_reason or errors.ConsumerStoppedError()

    async def commit_and_stop(self) -> None:
        """Commit the acknowledged offsets, leave the group so that the partitions move immediately, and stop."""
        if self._agent_task:
            self._agent_task.cancel()
        await self.batch_consumer.commit()
        self.backlog.reset()
        await self.batch_consumer.leave_group()
        await self.stop()

    @override
    def _new_transport(self) -> aiokafka_driver.Transport:
        return _BatchTransport(self.conf.broker_consumer, self)

    @override
    def _create_directories(self) -> None:
        """Do nothing: the worker has no local state, and the working directory may be read-only."""


class _EmptyTableManager(TableManager):
    logger = _FAUST_LOGGER

    @override
    async def on_start(self) -> None:
        """Start without the base method's one-second sleep, which waits for table definitions."""
        await self._update_channels()
        await self.recovery.start()


class _DaemonThread(WorkerThread):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.daemon = True  # an unresponsive broker must not block process exit


class _BatchConsumerThread(aiokafka_driver.AIOKafkaConsumerThread):
    logger = _FAUST_LOGGER
    app: FaustApp
    Worker = _DaemonThread

    @override
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        """Create the consumer from the worker's settings.

        The base method's consumer reads aborted records, and omits TLS when a SASL password is set.
        """
        settings = self.app.settings
        return AIOKafkaConsumer(
            client_id="topicstream",
            group_id=settings.group_id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            fetch_max_bytes=MAX_FETCH_BYTES,
            **settings.build_group_consumer_options(),
        )

    async def run_coroutine[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on this thread's event loop.

        Unlike Faust's `call_thread`, this can be cancelled and does not queue behind a blocked call.
        """
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self.thread_loop))

    async def fetch_records(self, max_records: int) -> FetchResult:
        consumer = self._ensure_consumer()
        subscription_state = consumer._subscription
        if subscription_state.subscription is None:
            await subscription_state.wait_for_subscription()
        records_by_partition = await consumer.getmany(timeout_ms=500, max_records=max_records)
        # Do not await below this line: the records, positions and rebalance count must belong to one assignment.
        positions = {}
        if not subscription_state.reassignment_in_progress:
            assignment = subscription_state.subscription.assignment
            for topic_partition in assignment.tps:
                if (partition_state := assignment.state_value(topic_partition)).has_valid_position:
                    positions[topic_partition.partition] = partition_state.position
        records = [record for records in records_by_partition.values() for record in records]
        return FetchResult(records, positions, self.app.rebalancing_count)

    async def commit_offsets(self, offsets: dict[int, int]) -> None:
        """Commit `offsets`, which are keyed by partition, for the partitions that are still assigned."""
        consumer = self._ensure_consumer()
        assigned_offsets = {
            topic_partition: offsets[topic_partition.partition]
            for topic_partition in consumer.assignment()
            if topic_partition.partition in offsets
        }
        if assigned_offsets:
            await consumer.commit(assigned_offsets)


class _BatchConsumer(aiokafka_driver.Consumer):
    logger = _FAUST_LOGGER
    app: FaustApp
    _thread: _BatchConsumerThread

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._backlog_commit_lock = asyncio.Lock()
        self._last_backlog_commit: dict[int, int] = {}

    async def fetch_records(self, max_records: int) -> FetchResult:
        return await self._thread.run_coroutine(self._thread.fetch_records(max_records))

    @override
    async def commit(self, topics: object = None, start_new_transaction: bool = True) -> bool:
        """Commit the backlog's committable offsets if they have changed, and return whether a commit succeeded."""
        async with self._backlog_commit_lock:
            offsets = self.app.backlog.get_committable_offsets()
            if not offsets or offsets == self._last_backlog_commit:
                return False
            try:
                await asyncio.wait_for(
                    self._thread.run_coroutine(self._thread.commit_offsets(offsets)), COMMIT_TIMEOUT_SECONDS
                )
            except (TimeoutError, errors.CommitFailedError, errors.IllegalStateError) as error:
                log.warning("Committing offsets failed, so events may be duplicated: %s", type(error).__name__)
                return False
            except errors.KafkaError as error:
                self.app.on_fatal_error(error)
                return False
            self._last_backlog_commit = offsets
            return True

    @override
    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        partitions = sorted(topic_partition.partition for topic_partition in assigned)
        log.info("Assigned partitions %s of topic %s", partitions, self.app.settings.text_topic)
        await super().on_partitions_assigned(assigned, generation_id)

    @override
    async def wait_empty(self) -> None:
        """Drain the backlog and commit. Faust calls this before its partitions are revoked."""
        if not self.app.should_stop:
            await self.app.backlog.drain(self.app.settings.drain_timeout)
            await self.commit()
            self.app.backlog.reset()
            self._last_backlog_commit = {}

    async def leave_group(self) -> None:
        """Stop the aiokafka consumer. Call this before stopping Faust: a rebalance during its shutdown never ends."""
        if consumer := self._thread._consumer:
            await self._thread.run_coroutine(consumer.stop())

    @override
    async def perform_seek(self) -> None:
        """Do nothing: a new assignment already starts at the committed offsets, and a late seek duplicates events."""

    @override
    async def verify_all_partitions_active(self) -> None:
        """Do nothing: the base method monitors Faust's per-message path, which is unused."""

    @override
    async def _drain_messages(self, fetcher: Any) -> None:
        """Do nothing: the agent fetches directly, so no record waits in a Faust queue that a rebalance clears."""

    @override
    def _new_consumer_thread(self) -> _BatchConsumerThread:
        return _BatchConsumerThread(self, loop=self.loop, beacon=self.beacon)


class _BatchTransport(aiokafka_driver.Transport):
    Consumer = _BatchConsumer
