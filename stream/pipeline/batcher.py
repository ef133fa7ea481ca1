"""Decides when a micro-batch starts and which events it contains."""

import asyncio

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.pipeline.backlog import Backlog, Batch
from topicstream.stream.pipeline.batch_scorer import BatchScorer
from topicstream.stream.pipeline.pending_events import PendingEvent
from topicstream.stream.taxonomies.cache import LookupStatus, TaxonomyCache
from topicstream.stream.worker.settings import WorkerSettings

MAX_IN_FLIGHT_BATCHES = 3  # one being published, one being scored, and one queued for the model

# A cost is an estimated scoring time, in full micro-batches.
MIN_COST_BUDGET = 0.125
# An event that costs more than this is deferred and scored on a separate thread, so that it does not block the others.
OVERSIZED_COST = 4.0
# Once this many events are deferred, an event whose cost exceeds OVERSIZED_COST joins the normal batch.
MAX_DEFERRED_FOR_OVERSIZED = 2_000

_UNKNOWN_TENANT_ERROR = InvalidInputError(
    "unknown_tenant",
    "The tenant has no taxonomy. Add one with `topicstream taxonomy put`, then replay the tenant's dead letters.",
)


class Batcher:
    def __init__(
        self, settings: WorkerSettings, backlog: Backlog, taxonomy_cache: TaxonomyCache, scorer: BatchScorer
    ) -> None:
        self._max_batch_size = settings.batch_size
        self._linger_seconds = settings.batch_wait_ms / 1000
        self._target_seconds = settings.batch_target_ms / 1000
        self._grace_seconds = settings.unknown_tenant_grace
        self._backlog = backlog
        self._taxonomy_cache = taxonomy_cache
        self._scorer = scorer
        self._previous_batch_overflowed = False

    async def wait_for_batch(self) -> Batch:
        """Wait until a non-empty batch can start, mark it as in flight, and return it."""
        while True:
            await self._backlog.wait_until(self._can_start_batch)
            if self._linger_seconds and not self._has_full_batch():
                await asyncio.sleep(self._linger_seconds)
            batch = self._build_batch()
            self._previous_batch_overflowed = bool(self._backlog.queued)
            if batch.events:
                self._backlog.start_batch(batch)
                return batch
            self._backlog.notify_waiters()

    def _has_full_batch(self) -> bool:
        return self._previous_batch_overflowed or len(self._backlog.queued) >= self._max_batch_size

    def _can_start_batch(self) -> bool:
        """Allow a full batch to queue behind a busy model. A partial batch keeps growing until the model is idle."""
        in_flight = self._backlog.in_flight
        if not self._backlog.queued or len(in_flight) >= MAX_IN_FLIGHT_BATCHES:
            return False
        return sum(not batch.is_scored for batch in in_flight) <= (1 if self._has_full_batch() else 0)

    def _build_batch(self) -> Batch:
        """Move queued events into a new batch up to its cost and size limits, and defer those that cannot be scored."""
        batch = Batch()
        backlog, estimate_cost = self._backlog, self._scorer.classifier.estimate_cost
        queued, deferred_keys = backlog.queued, backlog.deferred_keys
        lookups_by_tenant: dict[str, Taxonomy | InvalidInputError | LookupStatus] = {}
        # A taxonomy update or a SIGTERM waits for the batches in flight, so a slower machine builds smaller batches.
        cost_budget = max(
            MIN_COST_BUDGET, self._target_seconds / max(self._scorer.seconds_per_cost, self._target_seconds)
        )
        while queued and batch.cost < cost_budget and len(batch.events) < self._max_batch_size:
            event = queued.popleft()
            if event.record.key in deferred_keys:
                backlog.defer_event(event)
                continue
            if event.outcome is None:
                tenant = event.text_event.tenant
                if (taxonomy := lookups_by_tenant.get(tenant)) is None:
                    taxonomy, compile_cost = self._taxonomy_cache.look_up_taxonomy(tenant)
                    lookups_by_tenant[tenant] = taxonomy
                    batch.cost += compile_cost
                if isinstance(taxonomy, InvalidInputError):
                    event.outcome = taxonomy
                elif taxonomy is LookupStatus.UNKNOWN and self._is_past_grace_period(event):
                    event.outcome = _UNKNOWN_TENANT_ERROR
                elif isinstance(taxonomy, LookupStatus):
                    backlog.defer_event(event)
                    continue
                else:
                    cost = estimate_cost(event.text_event.text, taxonomy)
                    if cost > OVERSIZED_COST and len(backlog.deferred) < MAX_DEFERRED_FOR_OVERSIZED:
                        self._scorer.submit_oversized((event, taxonomy), cost)
                        backlog.defer_event(event)
                        continue
                    batch.scoring_tasks.append((event, taxonomy))
                    batch.cost += cost
            batch.events.append(event)
        return batch

    def _is_past_grace_period(self, event: PendingEvent) -> bool:
        """Compare the end of the grace period of `event` with the taxonomy table's watermark.

        The wall clock is not used, so a slow validator or broker causes no dead letters.
        """
        produce_time = min(event.record.timestamp / 1000, event.fetch_time)
        return self._taxonomy_cache.is_complete_as_of(max(produce_time + self._grace_seconds, event.fetch_time))
