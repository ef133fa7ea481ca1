"""A command's connection to a Kafka cluster, which owns every client that the command opens."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.kafka.compat.admin_requests import fetch_partition_counts
from topicstream.stream.kafka.diagnostics import diagnose_error
from topicstream.stream.kafka.reader import TopicReader
from topicstream.stream.kafka.settings import KafkaSettings
from topicstream.stream.kafka.topics import EMBEDDED_PARTITION_COUNT, TopicSpec, create_missing_topics, ensure_topics
from topicstream.stream.kafka.writer import TopicWriter
from topicstream.stream.taxonomies.table import TableEntry, TableReader

REQUEST_TIMEOUT_MS = 15_000
CLOSE_TIMEOUT_SECONDS = 0.3


@asynccontextmanager
async def connect_cluster(settings: KafkaSettings) -> AsyncIterator["Cluster"]:
    """Connect to the cluster in `settings`, and on exit close every client that was opened through it.

    A KafkaError or TimeoutError in the block is converted to a TopicstreamError that names the likely cause.
    """
    cluster = Cluster(settings)
    try:
        await cluster.start()
        yield cluster
    except (errors.KafkaError, TimeoutError) as error:
        raise TopicstreamError(await diagnose_error(error, settings)) from None
    finally:
        await cluster.close()


class Cluster:
    """Caches the topic metadata, and opens readers and writers."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._client_options = settings.build_client_options() | {
            "client_id": "topicstream-client",
            "request_timeout_ms": REQUEST_TIMEOUT_MS,
        }
        self._admin = AIOKafkaAdminClient(**self._client_options)
        self._close_callbacks: list[Callable[[], Awaitable[None]]] = [self._admin.close]
        self._partition_counts: dict[str, int] = {}

    async def start(self) -> None:
        await self._admin.start()
        self._partition_counts = await fetch_partition_counts(self._admin)

    async def close(self) -> None:
        # Every write has been acknowledged or has failed by now, so the timeout loses no data. Without it, an
        # unreachable broker or a slow TLS shutdown would delay the exit.
        close_tasks = [asyncio.ensure_future(close()) for close in self._close_callbacks]
        await asyncio.wait(close_tasks, timeout=CLOSE_TIMEOUT_SECONDS)

    def has_topic(self, topic: str) -> bool:
        return self.settings.embedded_broker or topic in self._partition_counts

    def get_partition_count(self, topic: str) -> int:
        """Return the partition count of `topic`, or raise TopicstreamError if the metadata does not list it."""
        if not self.has_topic(topic):
            raise TopicstreamError(
                f"Kafka at {self.settings.bootstrap_servers} has no topic {topic}, or this user is not authorized "
                "to describe it. A worker creates the topics when it starts."
            )
        return self._partition_counts.get(topic, EMBEDDED_PARTITION_COUNT)

    async def create_service_topics(self, *required_topics: str) -> None:
        """Create the service's topics if any of `required_topics` is missing.

        If none is missing, no request is sent, so a write-only user needs no DescribeConfigs or Create permission.
        """
        if not all(map(self.has_topic, required_topics)):
            await ensure_topics(self.settings)
            self._partition_counts = await fetch_partition_counts(self._admin)

    async def create_compacted_topic(self, topic: str) -> None:
        specs = {topic: TopicSpec(partition_count=1, config={"cleanup.policy": "compact"})}
        self._partition_counts = await create_missing_topics(self._admin, specs, self.settings.replication_factor)

    async def open_reader(self, topic: str) -> TopicReader:
        partition_count = self.get_partition_count(topic)
        reader = TopicReader(topic, partition_count, self._client_options, self.settings.get_fetch_wait_ms())
        self._close_callbacks.append(reader.close)
        await reader.start()
        return reader

    async def read_table(self) -> dict[str, TableEntry]:
        """Read the taxonomy table to its end, and return the entry of each tenant that has a taxonomy."""
        # Raises if the topic is missing, in which case TableReader would block.
        self.get_partition_count(self.settings.table_topic)
        reader = TableReader(self.settings)
        self._close_callbacks.append(reader.close)
        await reader.start()
        await reader.read_to_end()
        return reader.entries

    async def open_writer(self, topic: str) -> TopicWriter:
        writer = TopicWriter(topic, self.get_partition_count(topic), self._client_options)
        self._close_callbacks.append(writer.close)
        await writer.start()
        return writer
