"""Caches each tenant's parsed taxonomy, and compiles large ones in the background so other tenants are not blocked."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from cachetools import LRUCache

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.errors import ScoringError
from topicstream.stream.executor import DaemonExecutor
from topicstream.stream.logs import format_redacted_error
from topicstream.stream.pipeline.batch_scorer import DEVICE_ERRORS
from topicstream.stream.taxonomies.table import TableEntry
from topicstream.stream.worker.metrics import Metrics

if TYPE_CHECKING:
    from topicstream.scorer.classifier import Classifier

log = logging.getLogger(__name__)

# A taxonomy whose JSON is at most this size compiles in the first batch that needs it, at a cost of up to 1.
# A larger one compiles in the background.
MAX_INLINE_COMPILE_BYTES = 8 * 2**10
# A taxonomy above this size compiles on a second background thread, so that it does not block smaller ones.
LARGE_TAXONOMY_BYTES = 64 * 2**10

MAX_CACHE_BYTES = 192 * 2**20
_BYTES_PER_PARSED_LABEL = 1_000
# For this long after a background compile, batches use the taxonomy even if the classifier has evicted it. Otherwise
# a taxonomy that is evicted immediately would be recompiled forever, and its events would stay deferred.
_EVICTION_GRACE_SECONDS = 5.0


class LookupStatus(Enum):
    UNKNOWN = auto()
    COMPILING = auto()


@dataclass(slots=True)
class _CacheEntry:
    version: str
    json_byte_count: int
    taxonomy: Taxonomy | InvalidInputError
    compile_end_time: float = -_EVICTION_GRACE_SECONDS  # monotonic; the default is outside the grace period

    def estimate_memory_bytes(self) -> int:
        label_count = len(self.taxonomy.labels) if isinstance(self.taxonomy, Taxonomy) else 0
        return min(2 * self.json_byte_count + (label_count + 1) * _BYTES_PER_PARSED_LABEL, MAX_CACHE_BYTES)


class TaxonomyCache:
    """An LRU cache over `table_entries`. It calls `on_change` whenever a lookup may have a new result."""

    def __init__(
        self,
        table_entries: Mapping[str, TableEntry],
        classifier: "Classifier",
        metrics: Metrics,
        on_change: Callable[[], None],
        on_fatal_error: Callable[[BaseException], None],
    ) -> None:
        self.watermark_requested = asyncio.Event()
        self.executor = DaemonExecutor("compile")
        self.large_executor = DaemonExecutor("compile-large")
        self._table_entries = table_entries
        self._watermark = 0.0  # every update produced before this Unix time is in `table_entries`
        self._cache = LRUCache[str, _CacheEntry](MAX_CACHE_BYTES, getsizeof=_CacheEntry.estimate_memory_bytes)
        self._compiling_tenants: set[str] = set()
        # Tenants whose running compile is obsolete: the taxonomy was deleted, or replaced by one that compiles inline.
        self._superseded_tenants: set[str] = set()
        self._classifier = classifier
        self._metrics = metrics
        self._on_change = on_change
        self._on_fatal_error = on_fatal_error

    def look_up_taxonomy(self, tenant: str) -> tuple[Taxonomy | InvalidInputError | LookupStatus, float]:
        """Return the taxonomy for scoring the events of `tenant`, and the cost of compiling it inside the batch.

        Starts a background compile if one is needed.
        """
        if (table_entry := self._table_entries.get(tenant)) is None:
            return LookupStatus.UNKNOWN, 0
        cached = self._cache.get(tenant)
        if _can_compile_inline(table_entry) and not (cached and cached.version == table_entry.version):
            cached = self._cache[tenant] = _parse_entry(table_entry)
        compile_cost = self._estimate_compile_cost(cached) if cached else None
        if cached is None or compile_cost is None:
            self._start_compile(table_entry)
            return LookupStatus.COMPILING, 0
        if cached.version != table_entry.version:
            self._start_compile(table_entry)  # the cached version is used until this finishes
        return cached.taxonomy, compile_cost

    def get_latest_taxonomy(self, tenant: str) -> Taxonomy | None:
        """Return the table's taxonomy for `tenant`, compiled or not. Return None if it is missing or invalid."""
        if (table_entry := self._table_entries.get(tenant)) is None:
            return None
        cached = self._cache.get(tenant) or self._cache.setdefault(tenant, _parse_entry(table_entry))
        taxonomy = (cached if cached.version == table_entry.version else _parse_entry(table_entry)).taxonomy
        return taxonomy if isinstance(taxonomy, Taxonomy) else None

    def refresh_tenants(self, tenants: Iterable[str]) -> None:
        """Update the cache after the table entries of `tenants` have changed."""
        for tenant in tenants:
            table_entry = self._table_entries.get(tenant)
            if tenant in self._compiling_tenants and (table_entry is None or _can_compile_inline(table_entry)):
                self._superseded_tenants.add(tenant)
            if table_entry is None:
                self._cache.pop(tenant, None)
            elif tenant in self._cache:
                self.look_up_taxonomy(tenant)  # this worker uses the tenant, so load it before its next event
        self._on_change()

    def is_complete_as_of(self, timestamp: float) -> bool:
        """Return whether the watermark has reached `timestamp`. If it has not, set `watermark_requested`."""
        if self._watermark < timestamp:
            self.watermark_requested.set()
        return self._watermark >= timestamp

    def set_watermark(self, timestamp: float) -> None:
        """Record that the table contains every update produced before `timestamp`, a Unix time in seconds."""
        self._watermark = timestamp
        self._on_change()

    def _estimate_compile_cost(self, cached: _CacheEntry) -> float | None:
        """Return the cost of compiling `cached` inside a batch, or None if it must compile in the background."""
        if isinstance(cached.taxonomy, InvalidInputError) or self._classifier.is_prepared(cached.taxonomy):
            return 0
        if (
            cached.json_byte_count <= MAX_INLINE_COMPILE_BYTES
            or time.monotonic() - cached.compile_end_time < _EVICTION_GRACE_SECONDS
        ):
            return cached.json_byte_count / MAX_INLINE_COMPILE_BYTES
        return None

    def _start_compile(self, table_entry: TableEntry) -> None:
        """Compile `table_entry` in the background, unless a compile for its tenant is already running."""
        tenant = table_entry.tenant

        def handle_completion(future: asyncio.Future[_CacheEntry]) -> None:
            if error := future.exception():
                self._on_fatal_error(error)
                return
            self._compiling_tenants.remove(tenant)
            if tenant not in self._superseded_tenants:
                self._cache[tenant] = future.result()
            self._superseded_tenants.discard(tenant)
            self.refresh_tenants([tenant])

        if tenant not in self._compiling_tenants:
            self._compiling_tenants.add(tenant)
            byte_count = _count_json_bytes(table_entry)
            executor = self.large_executor if byte_count > LARGE_TAXONOMY_BYTES else self.executor
            cost = byte_count / MAX_INLINE_COMPILE_BYTES
            executor.submit_call(lambda: self._compile_entry(table_entry), cost).add_done_callback(handle_completion)

    def _compile_entry(self, table_entry: TableEntry) -> _CacheEntry:
        with self._metrics.time_stage("compile"):
            cache_entry = _parse_entry(table_entry)
            try:
                if isinstance(cache_entry.taxonomy, Taxonomy):
                    self._classifier.prepare(cache_entry.taxonomy)
            except DEVICE_ERRORS as error:
                raise ScoringError(f"The model failed: {format_redacted_error(error)}") from None
            except Exception as error:
                # Scoring raises the same error, and BatchScorer then attributes it to the record or to the device.
                log.warning(
                    "Compiling taxonomy version %s failed: %s", table_entry.version, format_redacted_error(error)
                )
        cache_entry.compile_end_time = time.monotonic()
        return cache_entry


def _count_json_bytes(table_entry: TableEntry) -> int:
    return len(table_entry.json or b"")


def _can_compile_inline(table_entry: TableEntry) -> bool:
    return _count_json_bytes(table_entry) <= MAX_INLINE_COMPILE_BYTES


def _parse_entry(table_entry: TableEntry) -> _CacheEntry:
    taxonomy: Taxonomy | InvalidInputError
    try:
        taxonomy = table_entry.parse_taxonomy()
    except InvalidInputError as error:
        taxonomy = InvalidInputError(error.reason, f"This release cannot read the tenant's taxonomy: {error}")
    return _CacheEntry(table_entry.version, _count_json_bytes(table_entry), taxonomy)
