"""Admin requests for which aiokafka returns the raw protocol response, whose layout it does not document."""

from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType


class CreateTopicResult(NamedTuple):
    topic: str
    error_type: type[errors.KafkaError] | None
    error_message: str | None


async def fetch_broker_count(admin: AIOKafkaAdminClient) -> int:
    return len((await admin.describe_cluster())["brokers"])


async def fetch_partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    """Return the partition count of every topic.

    The request names no topic, because the broker may auto-create a named topic with its default configuration.
    """
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics() if topic["partitions"]}


async def fetch_topic_config(admin: AIOKafkaAdminClient, topic: str) -> dict[str, str | None]:
    """Return the configuration of `topic`, or raise the KafkaError in the response."""
    [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
    [(error_code, _, _, _, entries)] = response.resources
    if error_code:
        raise errors.for_code(error_code)(topic)
    return {name: value for name, value, *_ in entries}


async def create_topics(admin: AIOKafkaAdminClient, new_topics: list[NewTopic]) -> list[CreateTopicResult]:
    response = await admin.create_topics(new_topics)
    # Version 0 of the response has no error message.
    return [
        CreateTopicResult(topic, errors.for_code(error_code) if error_code else None, next(iter(messages), None))
        for topic, error_code, *messages in response.topic_errors
    ]
