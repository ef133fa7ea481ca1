import asyncio
from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import errors

from topicstream.stream.taxonomies.table_sync import RETRY_DELAY_SECONDS, TableSync
from topicstream.stream.worker.settings import WorkerSettings


def advance_watermark(taxonomy_cache, fetch_results):
    """Run `advance_watermark` with an offset client that returns or raises each of `fetch_results` in order."""
    offset_client = AsyncMock()
    offset_client.fetch_taxonomy_end_offsets.side_effect = fetch_results
    asyncio.run(TableSync(WorkerSettings(), Mock(), taxonomy_cache, offset_client, Mock()).advance_watermark())


def test_advance_watermark_after_kafka_error_retries(monkeypatch, caplog):
    monkeypatch.setattr(TableSync.advance_watermark.retry, "sleep", sleep := AsyncMock())
    taxonomy_cache = Mock()
    advance_watermark(taxonomy_cache, [errors.KafkaTimeoutError(), {}, {}])
    sleep.assert_awaited_once_with(RETRY_DELAY_SECONDS)
    taxonomy_cache.set_watermark.assert_called_once()
    assert "KafkaTimeoutError" in caplog.text


@pytest.mark.parametrize("error_type", [ValueError, asyncio.CancelledError])
def test_advance_watermark_after_other_error_raises(error_type):
    taxonomy_cache = Mock()
    with pytest.raises(error_type):
        advance_watermark(taxonomy_cache, [error_type(), {}, {}])
    taxonomy_cache.set_watermark.assert_not_called()
