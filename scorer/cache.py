"""A thread-safe LRU cache of compiled taxonomies, keyed by taxonomy version and bounded in bytes."""

import threading

from cachetools import LRUCache

from topicstream.scorer.prepared_taxonomy import PreparedTaxonomy

DEFAULT_MAX_BYTES = 256 * 2**20
_ENTRY_OVERHEAD_BYTES = 8192  # the estimated size of an entry's Python objects, excluding tensor data


class PreparedTaxonomyCache:
    def __init__(self, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        def estimate_size(entry: PreparedTaxonomy) -> int:
            # LRUCache rejects an entry that is larger than its capacity, so the size is capped at max_bytes.
            return min(max_bytes, _ENTRY_OVERHEAD_BYTES + entry.nbytes)

        self._entries: LRUCache[str, PreparedTaxonomy] = LRUCache(max_bytes, getsizeof=estimate_size)
        self._lock = threading.Lock()

    def get_entry(self, version: str) -> PreparedTaxonomy | None:
        with self._lock:
            return self._entries.get(version)

    def add_entry(self, version: str, entry: PreparedTaxonomy) -> PreparedTaxonomy:
        """Store `entry` unless `version` is already cached, and return the cached entry."""
        with self._lock:
            return self._entries.setdefault(version, entry)
