import asyncio

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.kafka.settings import KafkaSettings
from topicstream.stream.kafka.topics import ensure_topics


def test_ensure_topics_called_concurrently_creates_every_topic(kafka_settings):
    settings = KafkaSettings(**kafka_settings, partitions=3)

    async def ensure_topics_twice():
        await asyncio.gather(ensure_topics(settings), ensure_topics(settings))

    asyncio.run(ensure_topics_twice())
    topics = AdminClient({"bootstrap.servers": settings.bootstrap_servers}).list_topics(timeout=60).topics
    counts = {field: len(topics[name].partitions) for field, name in kafka_settings.items() if field.endswith("_topic")}
    assert counts == {"text_topic": 3, "output_topic": 3, "dead_letter_topic": 3, "updates_topic": 1, "table_topic": 1}


@pytest.mark.parametrize(
    ("field", "partition_count", "cleanup_policy", "expected_message"),
    [
        ("table_topic", 1, "delete", "requires cleanup.policy=compact"),
        ("table_topic", 1, "compact,delete", "requires cleanup.policy=compact"),
        ("table_topic", 2, "compact", "exactly one"),
        ("updates_topic", 2, "delete", "exactly one"),
    ],
)
def test_ensure_topics_with_unsafe_taxonomy_topic_raises_error(
    kafka_settings, field, partition_count, cleanup_policy, expected_message
):
    topic = kafka_settings[field]
    admin = AdminClient({"bootstrap.servers": kafka_settings["bootstrap_servers"]})
    admin.create_topics([NewTopic(topic, partition_count, config={"cleanup.policy": cleanup_policy})])[topic].result()
    with pytest.raises(TopicstreamError, match=f"{topic}.*{expected_message}"):
        asyncio.run(ensure_topics(KafkaSettings(**kafka_settings)))


def test_ensure_topics_with_excessive_replication_factor_raises_error(kafka_settings):
    with pytest.raises(TopicstreamError, match="missing and cannot be created"):
        asyncio.run(ensure_topics(KafkaSettings(**kafka_settings, replication_factor=99)))
