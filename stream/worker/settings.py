"""The worker's settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from topicstream.scorer.model_names import DEFAULT_MODEL
from topicstream.stream import ENV_PREFIX
from topicstream.stream.kafka.settings import KafkaSettings
from topicstream.stream.web.settings import WebSettings

LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())]


class WorkerSettings(KafkaSettings, WebSettings):
    """Each field is a TOPICSTREAM_* environment variable. Durations are in seconds unless the name ends in `_ms`."""

    model: str = DEFAULT_MODEL
    device: str = "auto"

    batch_size: int = Field(1024, ge=1, le=16_384)
    batch_wait_ms: float = Field(2, ge=0, le=10_000)
    batch_target_ms: float = Field(150, gt=0, le=60_000)
    unknown_tenant_grace: float = Field(3, ge=0, le=3600)

    session_timeout: float = Field(8, ge=1, le=300)
    drain_timeout: float = Field(6, ge=0, le=300)
    stall_timeout: float = Field(60, gt=0, le=86_400)

    http_enabled: bool = True
    log_level: LogLevel = "info"
    log_format: Literal["text", "json"] = "text"

    @property
    def validator_group_id(self) -> str:
        return f"{self.group_id}-validators"

    def build_group_consumer_options(self) -> dict[str, Any]:
        """Build the keyword arguments for an AIOKafkaConsumer that joins `group_id` or `validator_group_id`."""
        return self.build_client_options() | {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            "fetch_max_wait_ms": self.get_fetch_wait_ms(),
            "session_timeout_ms": int(self.session_timeout * 1000),
            "heartbeat_interval_ms": int(min(self.session_timeout / 4, 1) * 1000),
            "rebalance_timeout_ms": int((self.session_timeout + self.drain_timeout) * 1000),
            "request_timeout_ms": int((self.session_timeout + self.drain_timeout + 5) * 1000),
            # Effectively unlimited: the watchdog detects a hung model, and a consumer that stops polling during a
            # broker outage must stay in its group.
            "max_poll_interval_ms": 2**31 - 1,
            "metadata_max_age_ms": 30_000,  # the maximum delay before added partitions are detected
        }

    @model_validator(mode="after")
    def _validate_distinct_topics(self) -> Self:
        field_by_topic: dict[str, str] = {}
        for field in ("text_topic", "output_topic", "updates_topic", "table_topic", "dead_letter_topic"):
            topic = getattr(self, field)
            if (other_field := field_by_topic.setdefault(topic, field)) != field:
                raise ValueError(
                    f"the topic name {topic} is used twice: {ENV_PREFIX}{other_field.upper()} and "
                    f"{ENV_PREFIX}{field.upper()} must differ"
                )
        return self
