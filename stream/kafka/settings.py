"""Kafka settings: bootstrap servers, topic names, TLS and SASL."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, StringConstraints, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from topicstream.schemas.errors import TopicstreamError, format_validation_error
from topicstream.stream import ENV_PREFIX

TopicName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9._-]{1,249}$")]

_HOST_PORT_PATTERN = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?")


class Settings(BaseSettings):
    """Base class that reads `TOPICSTREAM_*` environment variables, and raises TopicstreamError for invalid values."""

    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise TopicstreamError(format_validation_error(error, lambda field: ENV_PREFIX + field.upper())) from None


class KafkaSettings(Settings):
    bootstrap_servers: str = "127.0.0.1:9092"
    group_id: str = "topicstream"

    text_topic: TopicName = "text-events"
    output_topic: TopicName = "topic-events"
    updates_topic: TopicName = "taxonomy-updates"
    table_topic: TopicName = "taxonomy-table"
    dead_letter_topic: TopicName = "dead-letters"
    partitions: int = Field(12, ge=1, le=10_000)
    replication_factor: int | None = Field(None, ge=1, description="Defaults to min(3, broker count).")
    embedded_broker: bool = Field(False, description="The broker is librdkafka's, which auto-creates topics.")

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    ssl_ca_file: Path | None = None
    ssl_cert_file: Path | None = None
    ssl_key_file: Path | None = None
    ssl_key_password: SecretStr | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None

    @property
    def servers(self) -> list[str]:
        return self.bootstrap_servers.split(",")

    @property
    def protocol(self) -> str:
        """`security_protocol` if it is set; otherwise a protocol that uses TLS whenever credentials are set."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_username:
            return "SASL_SSL"
        return "SSL" if self.ssl_ca_file or self.ssl_cert_file else "PLAINTEXT"

    def get_fetch_wait_ms(self) -> int:
        # The embedded broker delays a fetch response for the full wait time, even if records arrive earlier.
        return 10 if self.embedded_broker else 500

    def build_client_options(self) -> dict[str, Any]:
        """Return the keyword arguments for any aiokafka producer, consumer or admin client."""
        return {
            "bootstrap_servers": self.servers,
            "security_protocol": self.protocol,
            "ssl_context": self._create_ssl_context(),
            "sasl_mechanism": self.sasl_mechanism,
            "sasl_plain_username": self.sasl_username,
            "sasl_plain_password": _get_secret_value(self.sasl_password),
        }

    def _create_ssl_context(self) -> ssl.SSLContext | None:
        if not self.protocol.endswith("SSL"):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ssl_ca_file)
        except OSError as error:
            raise TopicstreamError(
                f"TOPICSTREAM_SSL_CA_FILE ({self.ssl_ca_file}) cannot be read as PEM certificates: {error.strerror}."
            ) from None
        if self.ssl_cert_file:
            # With password=None, OpenSSL would prompt for the password on the terminal.
            password = _get_secret_value(self.ssl_key_password) or ""
            try:
                context.load_cert_chain(self.ssl_cert_file, self.ssl_key_file, password)
            except OSError as error:
                raise TopicstreamError(
                    f"The client certificate {self.ssl_cert_file} and its key cannot be loaded: "
                    f"{error.strerror}. Check TOPICSTREAM_SSL_CERT_FILE, TOPICSTREAM_SSL_KEY_FILE "
                    "and TOPICSTREAM_SSL_KEY_PASSWORD."
                ) from None
        return context

    @field_validator("bootstrap_servers")
    @classmethod
    def _validate_bootstrap_servers(cls, value: str) -> str:
        servers = value.replace(",", " ").split()
        matches = map(_HOST_PORT_PATTERN.fullmatch, servers)
        if not servers or not all(match and int(match[1] or 0) < 2**16 for match in matches):
            # The message omits the value, because a URL may contain a password.
            raise ValueError("expected a comma-separated list of host:port, with no URL scheme")
        return ",".join(servers)

    @model_validator(mode="after")
    def _validate_security_settings(self) -> Self:
        if bool(self.sasl_username) != bool(self.sasl_password):
            raise ValueError("TOPICSTREAM_SASL_USERNAME and TOPICSTREAM_SASL_PASSWORD must be set together")
        protocol_setting = f"TOPICSTREAM_SECURITY_PROTOCOL={self.protocol}"
        if self.protocol.startswith("SASL") and not self.sasl_username:
            raise ValueError(f"{protocol_setting} requires TOPICSTREAM_SASL_USERNAME and TOPICSTREAM_SASL_PASSWORD")
        if self.sasl_username and not self.protocol.startswith("SASL"):
            raise ValueError(f"{protocol_setting} would ignore TOPICSTREAM_SASL_USERNAME")
        if (self.ssl_ca_file or self.ssl_cert_file) and not self.protocol.endswith("SSL"):
            raise ValueError(f"{protocol_setting} would ignore the TOPICSTREAM_SSL_* files")
        if self.ssl_key_file and not self.ssl_cert_file:
            raise ValueError("TOPICSTREAM_SSL_KEY_FILE requires TOPICSTREAM_SSL_CERT_FILE")
        return self


def _get_secret_value(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
