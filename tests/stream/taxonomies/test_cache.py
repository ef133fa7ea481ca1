import asyncio
import threading
from types import SimpleNamespace

import pytest

from tests.support.fake_classifier import FakeClassifier
from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.taxonomies import cache
from topicstream.stream.taxonomies.cache import LookupStatus, TaxonomyCache
from topicstream.stream.taxonomies.table import TableEntry
from topicstream.stream.worker.metrics import Metrics

BACKGROUND_COMPILE_LABEL_COUNT = 1000  # the JSON of this many labels exceeds MAX_INLINE_COMPILE_BYTES


class BlockingClassifier(FakeClassifier):
    """Blocks each `prepare` call until `compile_permits` is released."""

    def __init__(self):
        super().__init__()
        self.compile_permits = threading.Semaphore(0)

    def prepare(self, taxonomy):
        self.compile_permits.acquire()
        super().prepare(taxonomy)


class CacheHarness:
    """A TaxonomyCache over an in-memory table."""

    def __init__(self):
        self.classifier = BlockingClassifier()
        self.table_entries = {}
        self.changed = asyncio.Event()
        self.cache = TaxonomyCache(self.table_entries, self.classifier, Metrics(), self.changed.set, pytest.fail)

    def put_taxonomy(self, first_label, label_count=1, tenant="acme"):
        taxonomy = Taxonomy(labels=[first_label, *map(str, range(label_count - 1))])
        self.table_entries[tenant] = TableEntry.from_update(tenant, taxonomy, SimpleNamespace(offset=0, timestamp=0))
        self.cache.refresh_tenants([tenant])

    def look_up_taxonomy(self, tenant="acme"):
        taxonomy, _ = self.cache.look_up_taxonomy(tenant)
        return taxonomy

    def look_up_first_label(self, tenant="acme"):
        return self.look_up_taxonomy(tenant).labels[0].name

    async def finish_next_compile(self):
        self.changed.clear()
        self.classifier.compile_permits.release()
        await self.changed.wait()


def test_cache_discards_background_compile_of_superseded_version():
    async def run_scenario():
        harness = CacheHarness()
        harness.put_taxonomy("first", BACKGROUND_COMPILE_LABEL_COUNT)
        assert harness.look_up_taxonomy() is LookupStatus.COMPILING
        harness.put_taxonomy("second")
        assert harness.look_up_first_label() == "second"
        harness.put_taxonomy("third", BACKGROUND_COMPILE_LABEL_COUNT)
        await harness.finish_next_compile()
        assert harness.look_up_first_label() == "second"
        await harness.finish_next_compile()
        assert harness.look_up_first_label() == "third"

    asyncio.run(run_scenario())


def test_cache_over_memory_limit_evicts_least_recently_used_taxonomy(monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 20_000)
    harness = CacheHarness()
    for index in range(100):
        harness.put_taxonomy(f"topic {index}", tenant=str(index))
    idle_taxonomy, active_taxonomy = harness.look_up_taxonomy("0"), harness.look_up_taxonomy("1")
    for index in range(2, 100):
        assert harness.look_up_first_label(str(index)) == f"topic {index}"
        assert harness.look_up_taxonomy("1") is active_taxonomy
    reloaded_taxonomy = harness.look_up_taxonomy("0")
    assert reloaded_taxonomy == idle_taxonomy
    assert reloaded_taxonomy is not idle_taxonomy


def test_cache_with_newer_taxonomy_format_returns_error_for_that_tenant():
    harness = CacheHarness()
    harness.table_entries["acme"] = TableEntry("acme", b'{"format_version": 3, "labels": ["A"]}', "abc", 0, 0)
    harness.put_taxonomy("Weather", tenant="globex")
    error = harness.look_up_taxonomy("acme")
    assert isinstance(error, InvalidInputError)
    assert "reads version 2, not 3" in str(error)
    assert harness.cache.get_latest_taxonomy("acme") is None
    assert harness.look_up_first_label("globex") == "Weather"
