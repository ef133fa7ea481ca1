"""Keeps this worker's copy of the taxonomy table up to date, and advances its watermark.

The watermark is the time before which every produced update is known to be validated and read by this worker.
"""

import asyncio
import logging
import time

from aiokafka import errors
from tenacity import retry, retry_if_exception_type, wait_fixed

from topicstream.stream.pipeline.publisher import Publisher
from topicstream.stream.taxonomies.cache import TaxonomyCache
from topicstream.stream.taxonomies.table import TableReader
from topicstream.stream.worker.offsets import OffsetClient
from topicstream.stream.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

MIN_WATERMARK_INTERVAL_SECONDS = 0.25
RETRY_DELAY_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 0.02


class TableSync:
    def __init__(
        self,
        settings: WorkerSettings,
        reader: TableReader,
        taxonomy_cache: TaxonomyCache,
        offset_client: OffsetClient,
        publisher: Publisher,
    ) -> None:
        self._settings = settings
        self._reader = reader
        self._taxonomy_cache = taxonomy_cache
        self._offset_client = offset_client
        self._publisher = publisher

    async def consume_table(self) -> None:
        """Apply table changes to the cache, and repair overwritten entries, until cancelled."""
        while True:
            if changed_tenants := await self._reader.poll_changes(timeout_seconds=0.5):
                self._taxonomy_cache.refresh_tenants(changed_tenants)
            elif self._reader.repair_records:
                # Readers skip a stale or malformed record, but compaction would keep it and delete the valid one.
                log.warning("Restoring %d overwritten taxonomies", len(self._reader.repair_records))
                records = list(self._reader.repair_records.values())
                self._reader.repair_records.clear()
                await self._publisher.publish_records(records)

    async def close(self) -> None:
        await self._publisher.close()

    @retry(
        retry=retry_if_exception_type(errors.KafkaError),
        wait=wait_fixed(RETRY_DELAY_SECONDS),
        before_sleep=lambda state: log.warning(
            "Fetching the offsets of the taxonomy topics failed; retrying: %s",
            state.outcome and state.outcome.exception(),
        ),
    )
    async def advance_watermark(self) -> None:
        """Wait until every update produced so far is validated by any worker and read here, then set the watermark."""
        start_time = time.time()
        update_end_offsets = await self._offset_client.fetch_taxonomy_end_offsets(self._settings.updates_topic)
        while not await self._offset_client.has_validator_committed(update_end_offsets):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        table_end_offsets = await self._offset_client.fetch_taxonomy_end_offsets(self._settings.table_topic)
        while not self._reader.has_reached_offsets(table_end_offsets):
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        self._taxonomy_cache.set_watermark(start_time)

    async def serve_watermark_requests(self) -> None:
        """Advance the watermark whenever the cache sets `watermark_requested`, until cancelled."""
        while True:
            await self._taxonomy_cache.watermark_requested.wait()
            self._taxonomy_cache.watermark_requested.clear()
            await self.advance_watermark()
            await asyncio.sleep(MIN_WATERMARK_INTERVAL_SECONDS)
