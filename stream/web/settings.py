"""The HTTP server's settings."""

from typing import Annotated

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import NoDecode

from topicstream.stream.kafka.settings import Settings


class WebSettings(Settings):
    http_host: str = Field("127.0.0.1", min_length=1)
    http_port: int = Field(8000, ge=0, le=65535, description="0 selects an unused port.")
    http_token: SecretStr | None = None
    playground_models: Annotated[list[str], NoDecode] = Field(
        [], description="Comma-separated models to load in addition to TOPICSTREAM_MODEL."
    )

    @field_validator("playground_models", mode="before")
    @classmethod
    def _split_model_names(cls, value: object) -> object:
        if isinstance(value, str):
            return [name.strip() for name in value.split(",") if name.strip()]
        return value
