"""The checks behind /healthz and /readyz, the lag monitor, and the watchdog that stops a worker whose model hangs."""

import asyncio
import logging
import time
from collections.abc import Sequence

from aiokafka import errors

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.executor import DaemonExecutor
from topicstream.stream.kafka.compat.faust_app import FaustApp
from topicstream.stream.pipeline.backlog import Backlog
from topicstream.stream.pipeline.publisher import Publisher
from topicstream.stream.worker.metrics import Metrics
from topicstream.stream.worker.offsets import OffsetClient
from topicstream.stream.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

WATCHDOG_INTERVAL_SECONDS = 0.25
LAG_POLL_INTERVAL_SECONDS = 1.0
BROKER_TIMEOUT_SECONDS = 5.0
REBALANCE_TIMEOUT_SECONDS = 30.0


class HealthMonitor:
    """An unreachable broker fails readiness but not liveness, because restarting the worker would not help."""

    def __init__(
        self,
        settings: WorkerSettings,
        backlog: Backlog,
        executors: Sequence[DaemonExecutor],
        publisher: Publisher,
        metrics: Metrics,
    ) -> None:
        self.lifecycle_message: str | None = "The worker is starting."  # None between startup and shutdown
        self.fatal_error_message: str | None = None
        self._settings = settings
        self._backlog = backlog
        self._executors = executors
        self._publisher = publisher
        self._metrics = metrics
        self._total_lag = 0
        self._last_broker_response_time = self._last_progress_time = self._last_stable_group_time = time.monotonic()
        metrics.live.set_function(lambda: not self.get_liveness_problems())
        metrics.ready.set_function(lambda: not self.get_readiness_problems())
        metrics.deferred_events.set_function(lambda: len(backlog.deferred))

    def get_liveness_problems(self) -> list[str]:
        stall_timeout_seconds = self._settings.stall_timeout
        if self.fatal_error_message:
            return [self.fatal_error_message]
        if self._get_model_elapsed_seconds() > stall_timeout_seconds:
            return [f"The model has not responded within TOPICSTREAM_STALL_TIMEOUT={stall_timeout_seconds:g} s."]
        # The lower bound gives the lag monitor time to detect an unreachable broker, which suspends this check.
        if _get_elapsed_seconds(self._last_progress_time) > max(stall_timeout_seconds, 2 * BROKER_TIMEOUT_SECONDS):
            return [
                "Events are pending, but none was acknowledged within "
                f"TOPICSTREAM_STALL_TIMEOUT={stall_timeout_seconds:g} s."
            ]
        return []

    def get_readiness_problems(self) -> list[str]:
        problems = self.get_liveness_problems()
        if self.lifecycle_message:
            return [*problems, self.lifecycle_message]
        if not self._is_broker_reachable():
            problems.append(
                f"Kafka has not responded for {_get_elapsed_seconds(self._last_broker_response_time):.0f} s."
            )
        publish_start_time = self._publisher.publish_start_time
        if publish_start_time and (seconds := _get_elapsed_seconds(publish_start_time)) > BROKER_TIMEOUT_SECONDS:
            problems.append(f"Kafka has not acknowledged a batch of results for {seconds:.0f} s.")
        if (seconds := _get_elapsed_seconds(self._last_stable_group_time)) > REBALANCE_TIMEOUT_SECONDS:
            problems.append(f"The consumer group has been rebalancing for {seconds:.0f} s.")
        return problems

    async def run_watchdog(self, app: FaustApp) -> None:
        """Track progress and rebalances. Raise TopicstreamError when a model call exceeds twice `stall_timeout`."""
        previous_acknowledged_count = 0
        while self._get_model_elapsed_seconds() <= 2 * self._settings.stall_timeout:
            if self.lifecycle_message or not app.rebalancing:
                self._last_stable_group_time = time.monotonic()
            stall_check_suspended = (
                self.lifecycle_message
                or app.rebalancing
                or self._backlog.deferred
                or not self._is_broker_reachable()
                or self._get_model_elapsed_seconds()
                or not self._total_lag
            )
            if stall_check_suspended or self._backlog.acknowledged_count != previous_acknowledged_count:
                self._last_progress_time = time.monotonic()
            previous_acknowledged_count = self._backlog.acknowledged_count
            await asyncio.sleep(WATCHDOG_INTERVAL_SECONDS)
        raise TopicstreamError(
            f"The model has not responded for over {2 * self._settings.stall_timeout:g} s, which is twice "
            "TOPICSTREAM_STALL_TIMEOUT. If the model is slow rather than hung, increase that setting."
        )

    async def monitor_lag(self, offset_client: OffsetClient) -> None:
        """Poll the text topic's end offsets until cancelled, to measure the lag and detect an unreachable broker.

        The consumer's own high-water marks are not used, because they are updated only by a fetch.
        """
        topic = self._settings.text_topic
        while True:
            # With no assigned partition, request partition 0 to check that the broker is reachable.
            partitions = self._backlog.get_committable_offsets().keys() or [0]
            try:
                end_offsets = await offset_client.fetch_end_offsets(topic, partitions)
            except errors.KafkaError as error:
                log.debug("Fetching the end offsets of topic %s failed: %s", topic, error)
            else:
                self._last_broker_response_time = time.monotonic()
                committable_offsets = self._backlog.get_committable_offsets()
                lag_by_partition = {
                    partition: max(0, end_offset - committable_offsets[partition])
                    for (_, partition), end_offset in end_offsets.items()
                    if partition in committable_offsets
                }
                self._total_lag = sum(lag_by_partition.values())
                self._metrics.lag.clear()
                for partition, lag in lag_by_partition.items():
                    self._metrics.lag.labels(partition).set(lag)
            await asyncio.sleep(LAG_POLL_INTERVAL_SECONDS)

    def _is_broker_reachable(self) -> bool:
        return _get_elapsed_seconds(self._last_broker_response_time) <= BROKER_TIMEOUT_SECONDS

    def _get_model_elapsed_seconds(self) -> float:
        """Return the longest elapsed time per unit of cost among the running model calls, or 0 if there is none."""
        return max(executor.get_normalized_elapsed_seconds() for executor in self._executors)


def _get_elapsed_seconds(start_time: float) -> float:
    return time.monotonic() - start_time
