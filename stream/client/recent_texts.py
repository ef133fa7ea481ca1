"""Reads a tenant's most recent texts from the input topic, for tuning."""

import asyncio
from collections.abc import Iterable
from heapq import nlargest
from operator import itemgetter

from aiokafka import ConsumerRecord

from topicstream.schemas.errors import InvalidInputError
from topicstream.schemas.events import parse_text_event
from topicstream.stream.kafka.cluster import connect_cluster
from topicstream.stream.kafka.settings import KafkaSettings

MAX_SCANNED_RECORDS = 2_000_000


def fetch_recent_texts(
    settings: KafkaSettings, tenant: str, limit: int, max_scanned_records: int = MAX_SCANNED_RECORDS
) -> list[str]:
    """Return up to `limit` distinct texts of `tenant`, newest first, from about the last `max_scanned_records`."""
    return asyncio.run(_scan_text_topic(settings, tenant, limit, max_scanned_records))


async def _scan_text_topic(settings: KafkaSettings, tenant: str, limit: int, max_scanned_records: int) -> list[str]:
    text_timestamps: dict[str, int] = {}  # the latest timestamp of each text
    async with connect_cluster(settings) as cluster:
        reader = await cluster.open_reader(settings.text_topic)
        offset_ranges = await reader.fetch_offset_ranges()
        unread_ranges = {partition: offsets for partition, offsets in offset_ranges.items() if offsets}
        window_size, scanned_count = max(limit, 1), 0
        # A consumer only reads forward, so each iteration reads a larger window at the end of each unread range.
        while unread_ranges and scanned_count < max_scanned_records:
            window_size = min(window_size, (max_scanned_records - scanned_count) // len(unread_ranges) + 1)
            windows = {partition: offsets[-window_size:] for partition, offsets in unread_ranges.items()}
            first_timestamps: dict[int, int] = {}
            async for records in reader.read_ranges(windows):
                first_timestamps.setdefault(records[0].partition, records[0].timestamp)
                _collect_texts(records, tenant, text_timestamps)
                if len(text_timestamps) > limit:
                    text_timestamps = dict(nlargest(limit, text_timestamps.items(), key=itemgetter(1)))
            scanned_count += sum(map(len, windows.values()))
            # Once `limit` texts are collected, a partition whose window starts before all of them is finished.
            cutoff_timestamp = min(text_timestamps.values(), default=-1) if len(text_timestamps) == limit else -1
            unread_ranges = {
                partition: offsets[:-window_size]
                for partition, offsets in unread_ranges.items()
                if len(offsets) > window_size
                and (partition not in first_timestamps or first_timestamps[partition] > cutoff_timestamp)
            }
            window_size *= 4
    return sorted(text_timestamps, key=text_timestamps.__getitem__, reverse=True)


def _collect_texts(records: Iterable[ConsumerRecord], tenant: str, text_timestamps: dict[str, int]) -> None:
    """Add the text of each valid event of `tenant` in `records` to `text_timestamps`."""
    for record in records:
        try:
            event = parse_text_event(record.value)
        except InvalidInputError:
            continue
        if event.tenant == tenant:
            text_timestamps[event.text] = max(record.timestamp, text_timestamps.get(event.text, 0))
