"""Creates missing topics, and rejects topic configurations that could lose a taxonomy."""

import asyncio
import logging
import time
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from topicstream.schemas import limits
from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.kafka.compat.admin_requests import (
    create_topics,
    fetch_broker_count,
    fetch_partition_counts,
    fetch_topic_config,
)
from topicstream.stream.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

EMBEDDED_PARTITION_COUNT = 4  # the partition count of every topic that the embedded broker auto-creates
_METADATA_PROPAGATION_TIMEOUT_SECONDS = 10
_METADATA_POLL_INTERVAL_SECONDS = 0.05


class TopicSpec(NamedTuple):
    partition_count: int
    config: dict[str, str]


async def ensure_topics(settings: KafkaSettings) -> None:
    """Create each missing topic in `settings`, and validate the configuration of the two taxonomy topics."""
    if settings.embedded_broker:
        return
    admin = AIOKafkaAdminClient(**settings.build_client_options())
    try:
        await admin.start()
        partition_counts = await create_missing_topics(admin, _build_topic_specs(settings), settings.replication_factor)
        for topic in (settings.updates_topic, settings.table_topic):
            if partition_counts[topic] != 1:
                raise TopicstreamError(
                    f"The topic {topic} has {partition_counts[topic]} partitions. "
                    "It requires exactly one, or an older update could overwrite a newer one."
                )
        await _validate_cleanup_policy(admin, settings.table_topic)
    finally:
        await admin.close()


async def create_missing_topics(
    admin: AIOKafkaAdminClient, specs: dict[str, TopicSpec], replication_factor: int | None
) -> dict[str, int]:
    """Create the topics in `specs` that do not exist, and return every topic's partition count.

    Waits until the metadata lists all of `specs`, because a new topic reaches the brokers asynchronously.
    """
    partition_counts = await fetch_partition_counts(admin)
    if missing_specs := {topic: spec for topic, spec in specs.items() if topic not in partition_counts}:
        replication_factor = replication_factor or min(3, await fetch_broker_count(admin))
        await _create_topics_from_specs(admin, missing_specs, replication_factor)
    deadline = time.monotonic() + _METADATA_PROPAGATION_TIMEOUT_SECONDS
    while unlisted_topics := specs.keys() - partition_counts.keys():
        if time.monotonic() > deadline:
            raise errors.UnknownTopicOrPartitionError(", ".join(sorted(unlisted_topics)))
        await asyncio.sleep(_METADATA_POLL_INTERVAL_SECONDS)
        partition_counts = await fetch_partition_counts(admin)
    return partition_counts


def _build_topic_specs(settings: KafkaSettings) -> dict[str, TopicSpec]:
    event_config = {"max.message.bytes": str(limits.MAX_EVENT_BYTES + 2**20)}
    taxonomy_config = {"max.message.bytes": str(limits.MAX_TAXONOMY_RECORD_BYTES)}
    # Kafka never compacts the active segment, and by default rolls it only after 7 days or 1 GiB.
    compaction_config = {"cleanup.policy": "compact", "segment.bytes": str(128 * 2**20), "segment.ms": str(86_400_000)}
    return {
        settings.text_topic: TopicSpec(settings.partitions, event_config),
        settings.output_topic: TopicSpec(settings.partitions, event_config),
        settings.dead_letter_topic: TopicSpec(settings.partitions, event_config),
        settings.updates_topic: TopicSpec(1, taxonomy_config),
        settings.table_topic: TopicSpec(1, taxonomy_config | compaction_config),
    }


async def _create_topics_from_specs(
    admin: AIOKafkaAdminClient, specs: dict[str, TopicSpec], replication_factor: int
) -> None:
    new_topics = [
        NewTopic(topic, spec.partition_count, replication_factor, topic_configs=spec.config)
        for topic, spec in specs.items()
    ]
    for topic, error_type, error_message in await create_topics(admin, new_topics):
        if error_type is None:
            log.info("Created the topic %s", topic)
        elif error_type.retriable:
            raise error_type(topic)
        elif error_type is not errors.TopicAlreadyExistsError:
            raise TopicstreamError(
                f"The topic {topic} is missing and cannot be created: {error_message or error_type.__name__}"
            )


async def _validate_cleanup_policy(admin: AIOKafkaAdminClient, table_topic: str) -> None:
    try:
        cleanup_policy = (await fetch_topic_config(admin, table_topic)).get("cleanup.policy")
    except errors.TopicAuthorizationFailedError:
        raise TopicstreamError(
            f"Reading cleanup.policy of the topic {table_topic} requires the DescribeConfigs permission."
        ) from None
    if cleanup_policy != "compact":
        raise TopicstreamError(
            f"The topic {table_topic} has cleanup.policy={cleanup_policy}. It requires cleanup.policy=compact, "
            "or Kafka will delete taxonomies when their retention expires."
        )
