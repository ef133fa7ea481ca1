"""Constructs the worker's components, starts them in dependency order, and shuts them down."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from aiokafka import errors
from tenacity import AsyncRetrying, retry_if_exception, wait_exponential

from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.kafka.compat import header_decoding, metadata_backoff
from topicstream.stream.kafka.compat.faust_app import FaustApp
from topicstream.stream.kafka.topics import ensure_topics
from topicstream.stream.logs import format_redacted_error
from topicstream.stream.pipeline.agent import Agent
from topicstream.stream.pipeline.backlog import Backlog
from topicstream.stream.pipeline.batch_scorer import BatchScorer
from topicstream.stream.pipeline.batcher import Batcher
from topicstream.stream.pipeline.live_feed import LiveFeed
from topicstream.stream.pipeline.publisher import Publisher
from topicstream.stream.pipeline.reporter import Reporter
from topicstream.stream.taxonomies.cache import TaxonomyCache
from topicstream.stream.taxonomies.table import TableReader
from topicstream.stream.taxonomies.table_sync import TableSync
from topicstream.stream.taxonomies.validator import UpdateValidator
from topicstream.stream.web.server import start_server
from topicstream.stream.worker.health import HealthMonitor
from topicstream.stream.worker.metrics import Metrics
from topicstream.stream.worker.offsets import OffsetClient
from topicstream.stream.worker.settings import WorkerSettings

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier

log = logging.getLogger(__name__)

CLOSE_TIMEOUT_SECONDS = 2.5
MIN_RECONNECT_DELAY_SECONDS = 0.25
MAX_RECONNECT_DELAY_SECONDS = 5.0
# The cost, in micro-batches, that the watchdog allows for a model warm-up or for one batch of HTTP requests.
NON_STREAM_CALL_COST = 10.0


class Worker:
    """Runs the pipeline, and implements the HTTP server's `Service` protocol.

    The first of `classifiers` scores the stream. The others are used only for HTTP requests.
    """

    def __init__(self, settings: WorkerSettings, classifiers: Mapping[str, "Classifier"]) -> None:
        self.ready = asyncio.Event()
        self._settings = settings
        self._should_close = asyncio.Event()  # set after the drain or on a fatal error
        self._tasks: list[asyncio.Task[None]] = []
        self._close_callbacks: list[Callable[[], Awaitable[object]]] = []

        classifier = next(iter(classifiers.values()))
        metrics = Metrics()
        self.classifiers = classifiers
        self.registry = metrics.registry
        self.live_feed = LiveFeed()
        reporter = Reporter(metrics, self.live_feed)

        self._backlog = backlog = Backlog()
        self._table_reader = table_reader = TableReader(settings)
        self._taxonomy_cache = cache = TaxonomyCache(
            table_reader.entries, classifier, metrics, backlog.requeue_deferred, self._handle_fatal_error
        )
        self._offset_client = OffsetClient(settings)
        self._validator = UpdateValidator(settings, metrics, reporter)
        self._table_sync = TableSync(settings, table_reader, cache, self._offset_client, Publisher(settings, metrics))
        metrics.tenants.set_function(lambda: len(table_reader.entries))

        self._scorer = scorer = BatchScorer(classifier, backlog, metrics, self._handle_fatal_error)
        self._publisher = Publisher(settings, metrics)
        batcher = Batcher(settings, backlog, cache, scorer)
        agent = Agent(settings, backlog, batcher, scorer, self._publisher, reporter, metrics)
        self._app = FaustApp(settings, backlog, agent.tag_events, self._handle_fatal_error)

        self._executors = [scorer.executor, scorer.oversized_executor, cache.executor, cache.large_executor]
        self._health = HealthMonitor(settings, backlog, self._executors, self._publisher, metrics)
        self.get_liveness_problems = self._health.get_liveness_problems
        self.get_readiness_problems = self._health.get_readiness_problems

    def list_tenants(self) -> Iterable[str]:
        return self._table_reader.entries.keys()

    def get_taxonomy(self, tenant: str) -> Taxonomy | None:
        return self._taxonomy_cache.get_latest_taxonomy(tenant)

    async def run_on_scoring_thread[T](self, function: Callable[[], T]) -> T:
        return await self._scorer.executor.submit_call(function, NON_STREAM_CALL_COST)

    async def run(self, stop_event: asyncio.Event) -> None:
        """Process events until `stop_event` is set, then drain and close. Raise TopicstreamError on a fatal error."""
        header_decoding.patch_header_decoding()
        metadata_backoff.patch_metadata_backoff()
        try:
            self._start_task(self._start_components())
            self._start_task(self._drain_on_stop(stop_event))
            await self._should_close.wait()
            if self._health.fatal_error_message is not None:
                raise TopicstreamError(self._health.fatal_error_message)
        finally:
            await self._close_components()
        log.info("Stopped")

    def join_model_threads(self, timeout_seconds: float) -> None:
        """Wait up to `timeout_seconds` in total for the executor threads to exit. Call this after `run` returns.

        The interpreter aborts at shutdown if a thread is still in a model call.
        """
        deadline = time.monotonic() + timeout_seconds
        for executor in self._executors:
            executor.join(max(0, deadline - time.monotonic()))

    async def _start_components(self) -> None:
        settings, health = self._settings, self._health
        if settings.http_enabled:
            self._close_callbacks.append((await start_server(settings, self)).cleanup)
        self._start_task(health.run_watchdog(self._app))
        warm_up_futures = [
            self._scorer.executor.submit_call(classifier.warm_up, NON_STREAM_CALL_COST)
            for classifier in self.classifiers.values()
        ]

        await self._wait_for_kafka()
        health.lifecycle_message = "The taxonomy table is loading."
        self._close_callbacks += [self._table_reader.close, self._offset_client.close, self._publisher.close]
        self._close_callbacks += [self._validator.close, self._table_sync.close]
        self._start_task(self._validator.run())
        await asyncio.gather(self._table_reader.start(), self._offset_client.start(), self._publisher.connect())
        self._start_task(self._table_sync.consume_table())
        self._start_task(health.monitor_lag(self._offset_client))
        await self._table_sync.advance_watermark()
        self._start_task(self._table_sync.serve_watermark_requests())

        # Join the consumer group last, so that other workers keep the partitions until this one can score events.
        health.lifecycle_message = "The model is warming up."
        await asyncio.gather(*warm_up_futures)
        health.lifecycle_message = "The worker is joining its consumer group."
        self._close_callbacks.append(self._app.commit_and_stop)
        await self._app.start()
        self._start_task(self._app.raise_when_stopped())
        health.lifecycle_message = None
        self.ready.set()
        log.info("Ready: model %s, tenants %d", self._scorer.classifier.name, len(self._table_reader.entries))

    async def _wait_for_kafka(self) -> None:
        """Create the missing topics, retrying with exponential backoff for as long as Kafka's errors are retriable."""
        self._health.lifecycle_message = message = f"Waiting for Kafka at {self._settings.bootstrap_servers}."
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, errors.KafkaError) and error.retriable),
            wait=wait_exponential(multiplier=MIN_RECONNECT_DELAY_SECONDS, max=MAX_RECONNECT_DELAY_SECONDS),
            before_sleep=lambda state: log.warning(
                "%s If it is running, check TOPICSTREAM_BOOTSTRAP_SERVERS and the TLS and SASL settings. (%s)",
                message,
                state.outcome and state.outcome.exception(),
            ),
        )
        await retrying(ensure_topics, self._settings)

    async def _drain_on_stop(self, stop_event: asyncio.Event) -> None:
        await stop_event.wait()
        self._health.lifecycle_message = "The worker is stopping."
        log.info("Stopping")
        self._backlog.close()
        await self._backlog.drain(self._settings.drain_timeout)
        self._should_close.set()

    async def _close_components(self) -> None:
        """Cancel the background tasks, and close all clients concurrently within CLOSE_TIMEOUT_SECONDS."""
        for task in self._tasks:
            task.cancel()
        if self._close_callbacks:
            close_tasks = [asyncio.ensure_future(callback()) for callback in self._close_callbacks]
            done_tasks, pending_tasks = await asyncio.wait(close_tasks, timeout=CLOSE_TIMEOUT_SECONDS)
            for close_task in done_tasks:
                if not close_task.cancelled() and (error := close_task.exception()):
                    log.debug("Closing a client failed: %s", format_redacted_error(error))
            if pending_tasks:
                log.warning(
                    "Shutdown timed out after %g s with %d clients still open; offsets may be uncommitted",
                    CLOSE_TIMEOUT_SECONDS,
                    len(pending_tasks),
                )
        for executor in self._executors:
            executor.close()

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` in a background task, and treat an exception from it as fatal.

        A TaskGroup is not used, because it waits for cancelled tasks with no timeout. aiokafka suppresses a
        cancellation that arrives while a client is closing, so a task that retries an unreachable broker would then
        block the exit.
        """

        def handle_completion(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._handle_fatal_error(error)

        self._tasks.append(asyncio.create_task(coroutine))
        self._tasks[-1].add_done_callback(handle_completion)

    def _handle_fatal_error(self, error: BaseException) -> None:
        """Make `run` close the worker and raise. Only the first `error` is reported."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if not self._should_close.is_set():
            self._health.fatal_error_message = format_redacted_error(error)
            self._should_close.set()
