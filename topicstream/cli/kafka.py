"""Helpers for the commands that connect to Kafka."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from topicstream.cli.environment import validate_service_variables
from topicstream.files.source import validate_utf8
from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.schemas.events import parse_tenant
from topicstream.schemas.limits import MAX_TENANT_CHARS

if TYPE_CHECKING:
    from topicstream.stream.kafka.cluster import Cluster
    from topicstream.stream.kafka.settings import KafkaSettings


def load_kafka_settings() -> "KafkaSettings":
    """Read the Kafka settings from the environment, after rejecting misspelt variable names."""
    from topicstream.stream.kafka.settings import KafkaSettings

    validate_service_variables()
    return KafkaSettings()


def run_on_cluster[T](operation: "Callable[[Cluster], Awaitable[T]]") -> T:
    """Connect to the configured cluster, run `operation` on a new event loop, and return its result."""
    import uvloop

    from topicstream.stream.kafka.cluster import connect_cluster

    async def run_operation() -> T:
        async with connect_cluster(load_kafka_settings()) as cluster:
            return await operation(cluster)

    return uvloop.run(run_operation())


def parse_tenant_argument(name: str | None) -> str | None:
    """Validate the tenant `name`, as the Typer callback of an argument or option."""
    try:
        return None if name is None else parse_tenant(validate_utf8(name))
    except InvalidInputError:
        raise TopicstreamError(f"The tenant name must be 1 to {MAX_TENANT_CHARS} characters of UTF-8.") from None
