import asyncio
from unittest.mock import AsyncMock, call

import pytest
from aiokafka import AIOKafkaClient

from topicstream.stream.kafka.compat.metadata_backoff import BACKOFF_SECONDS, patch_metadata_backoff


@pytest.mark.parametrize("patch_count", [1, 2])
def test_patched_client_backs_off_once_after_each_failed_metadata_update(monkeypatch, patch_count):
    update_results = [False, True, False]
    remaining_results = iter(update_results)

    async def update_metadata(*_):
        return next(remaining_results)

    async def force_metadata_updates():
        client = AIOKafkaClient()  # never bootstrapped, so it opens no connection
        synchronizer_task = asyncio.create_task(client._md_synchronizer())
        results = [await client.force_metadata_update() for _ in update_results]
        synchronizer_task.cancel()
        return results

    sleep_mock = AsyncMock()
    monkeypatch.setattr(asyncio, "sleep", sleep_mock)
    monkeypatch.setattr(AIOKafkaClient, "_metadata_update", update_metadata)  # also removes the patch on exit
    for _ in range(patch_count):
        patch_metadata_backoff()
    assert asyncio.run(force_metadata_updates()) == update_results
    assert sleep_mock.await_args_list == [call(BACKOFF_SECONDS)] * 2
