"""Updates the taxonomy table from a client, by writing to the updates topic and waiting for a worker."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from aiokafka import errors

from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.schemas.events import parse_tenant
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.kafka.cluster import Cluster
from topicstream.stream.kafka.dead_letters import DeadLetter
from topicstream.stream.kafka.reader import TopicReader
from topicstream.stream.kafka.writer import WriterRecord
from topicstream.stream.taxonomies.table import TableEntry

_MAX_SCANNED_DEAD_LETTERS = 1000  # per partition


async def update_taxonomies(cluster: Cluster, changes: Mapping[str, Taxonomy | None], timeout_seconds: float) -> None:
    """Set the taxonomy of each tenant in `changes`, where None deletes it, and wait until the table has them all.

    Raises TopicstreamError if an update is rejected, or is not applied within `timeout_seconds`.
    """
    settings = cluster.settings
    records = [
        WriterRecord(parse_tenant(tenant).encode(), _serialize_taxonomy(taxonomy))
        for tenant, taxonomy in changes.items()
    ]
    await cluster.create_service_topics(settings.updates_topic, settings.table_topic)
    table_reader = await cluster.open_reader(settings.table_topic)
    table_ranges = await table_reader.fetch_offset_ranges()
    table_end_offsets = {partition: offsets.stop for partition, offsets in table_ranges.items()}
    writer = await cluster.open_writer(settings.updates_topic)
    pending_offsets = {}
    for tenant, offset in zip(changes, await writer.write_records(records), strict=True):
        if offset is None:
            raise TopicstreamError(
                f"The taxonomy is too large for the topic {settings.updates_topic}. "
                f"Increase the topic's max.message.bytes to {limits.MAX_TAXONOMY_RECORD_BYTES}."
            )
        pending_offsets[tenant] = offset
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            return await _wait_until_applied(table_reader, table_end_offsets, pending_offsets)
    if dead_letter := await _find_rejected_update(cluster, pending_offsets):
        raise TopicstreamError(f"A worker rejected the update, and the table is unchanged: {dead_letter.message}")
    raise TopicstreamError(
        f"No worker applied the update within {timeout_seconds:g} s. It remains in the topic "
        f"{settings.updates_topic}, and will be applied when a worker runs."
    )


def _serialize_taxonomy(taxonomy: Taxonomy | None) -> bytes | None:
    value = None if taxonomy is None else taxonomy.to_json()
    if value and len(value) > limits.MAX_TAXONOMY_BYTES:
        raise InvalidInputError(
            "too_large", f"The taxonomy has {len(value):,} bytes as JSON; the limit is {limits.MAX_TAXONOMY_BYTES:,}."
        )
    return value


async def _wait_until_applied(
    table_reader: TopicReader, start_offsets: dict[int, int], pending_offsets: dict[str, int]
) -> None:
    """Read the table from `start_offsets` until `pending_offsets`, each tenant's update offset, is empty.

    A tenant is removed from `pending_offsets` when the table has an entry for that update or a later one.
    """
    async for records in table_reader.follow_partitions(start_offsets):
        for entry in filter(None, map(TableEntry.from_record, records)):
            if entry.tenant in pending_offsets and entry.update_offset >= pending_offsets[entry.tenant]:
                del pending_offsets[entry.tenant]
        if not pending_offsets:
            return


async def _find_rejected_update(cluster: Cluster, pending_offsets: dict[str, int]) -> DeadLetter | None:
    """Return the dead letter of an update in `pending_offsets`, or None if there is none that this user may read.

    A worker can reject an update that passed validation here: it may run a different release, or the table topic
    may have a lower max.message.bytes.
    """
    settings = cluster.settings
    if not cluster.has_topic(settings.dead_letter_topic):
        return None
    with suppress(errors.TopicAuthorizationFailedError):
        reader = await cluster.open_reader(settings.dead_letter_topic)
        recent_ranges = {
            partition: offsets[-_MAX_SCANNED_DEAD_LETTERS:]
            for partition, offsets in (await reader.fetch_offset_ranges()).items()
        }
        async for records in reader.read_ranges(recent_ranges):
            for record in records:
                with suppress(InvalidInputError):
                    dead_letter = DeadLetter.from_record(record)
                    update_offset = pending_offsets.get(dead_letter.tenant or "")
                    if dead_letter.topic == settings.updates_topic and dead_letter.offset == update_offset:
                        return dead_letter
    return None
