"""Fetches offsets on a dedicated connection, so that the requests do not queue behind a long-polling fetch."""

from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, TopicPartition

from topicstream.stream.kafka.topics import EMBEDDED_PARTITION_COUNT
from topicstream.stream.worker.settings import WorkerSettings

REQUEST_TIMEOUT_MS = 5_000


class OffsetClient:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        # `group_id` is set only to read the validators' committed offsets. This consumer never joins the group.
        self._consumer = AIOKafkaConsumer(
            client_id="topicstream-offsets",
            group_id=settings.validator_group_id,
            enable_auto_commit=False,
            isolation_level="read_committed",
            request_timeout_ms=REQUEST_TIMEOUT_MS,
            **settings.build_client_options(),
        )

    async def start(self) -> None:
        await self._consumer.start()

    async def close(self) -> None:
        await self._consumer.stop()

    async def fetch_taxonomy_end_offsets(self, topic: str) -> dict[TopicPartition, int]:
        """Fetch the end offsets of the updates or table `topic`: one partition, except on the embedded broker."""
        partition_count = EMBEDDED_PARTITION_COUNT if self._settings.embedded_broker else 1
        return await self.fetch_end_offsets(topic, range(partition_count))

    async def fetch_end_offsets(self, topic: str, partitions: Iterable[int]) -> dict[TopicPartition, int]:
        return dict(await self._consumer.end_offsets([TopicPartition(topic, partition) for partition in partitions]))

    async def has_validator_committed(self, end_offsets: dict[TopicPartition, int]) -> bool:
        """Return whether the validator group's committed offsets have reached `end_offsets`."""
        for partition, end_offset in end_offsets.items():
            if end_offset and (await self._consumer.committed(partition) or 0) < end_offset:
                return False
        return True
