"""Patches aiokafka to back off after a failed metadata request.

While a partition has no leader, aiokafka's fetcher and sender repeat a failed metadata request immediately, which
causes thousands of connection attempts per second during a broker outage. It has no setting for this.
"""

import asyncio
from typing import Any

from aiokafka import AIOKafkaClient

BACKOFF_SECONDS = 0.1


def patch_metadata_backoff() -> None:
    """Install the patch for every aiokafka client in the process. Idempotent."""
    update_metadata = AIOKafkaClient._metadata_update
    if update_metadata.__module__ == __name__:
        return

    async def update_metadata_with_backoff(client: AIOKafkaClient, *args: Any) -> bool:
        if not (is_updated := await update_metadata(client, *args)):
            await asyncio.sleep(BACKOFF_SECONDS)
        return bool(is_updated)

    AIOKafkaClient._metadata_update = update_metadata_with_backoff
