"""The API's request and response bodies, and their limits.

openapi.py generates the schemas in /openapi.json from these classes, and publishes their docstrings as descriptions.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError, format_validation_error
from topicstream.schemas.events import Result, Topic
from topicstream.schemas.serde.json import decode_json
from topicstream.schemas.taxonomy import Taxonomy

MAX_BODY_BYTES = limits.MAX_EVENT_BYTES
MAX_TEXTS = 1_000
MAX_RANKED_LABELS = limits.MAX_LABELS
"""The limit on `ranking * len(texts)` in one request."""


class ClassifyRequest(BaseModel):
    """The texts to classify, and either a taxonomy or the tenant whose taxonomy to use."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    texts: Annotated[list[str], Field(min_length=1, max_length=MAX_TEXTS, fail_fast=True)]
    taxonomy: Taxonomy | None = None
    tenant: Annotated[str | None, Field(max_length=limits.MAX_TENANT_CHARS)] = None
    model: Annotated[str | None, Field(description="A name from /v1/models. The default is the first.")] = None
    ranking: Annotated[
        int,
        Field(ge=0, strict=True, description="The number of top-scoring labels to return, selected as topics or not."),
    ] = 0

    @field_validator("tenant", mode="before")
    @classmethod
    def _coerce_integer_tenant(cls, tenant: Any) -> Any:
        return str(tenant) if type(tenant) is int else tenant

    @model_validator(mode="after")
    def _validate_request(self) -> Self:
        if (self.taxonomy is None) == (self.tenant is None):
            raise ValueError("Set either taxonomy or tenant, but not both")
        for index, text in enumerate(self.texts):
            if not text or text.isspace():
                raise ValueError(f"texts[{index}]: the text is empty")
        if self.ranking * len(self.texts) > MAX_RANKED_LABELS:
            raise ValueError(
                f"ranking: {self.ranking:,} labels for each of {len(self.texts):,} texts "
                f"exceeds the limit of {MAX_RANKED_LABELS:,} per request"
            )
        return self

    @classmethod
    def from_json(cls, body: bytes) -> Self:
        """Parse and validate `body`. Raise InvalidInputError if it is not a valid request."""
        fields = decode_json(body, MAX_BODY_BYTES)
        if not isinstance(fields, dict):
            raise InvalidInputError(
                "invalid_request", 'The body must be a JSON object, such as {"texts": ["..."], "tenant": "acme"}.'
            )
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InvalidInputError("invalid_request", format_validation_error(error)) from None


@dataclass(slots=True)
class RankedLabel(Topic):
    """A label, with the lowest score (`threshold`) and confidence at which it is a topic. 0 imposes no condition."""

    threshold: float
    min_confidence: float


@dataclass(slots=True)
class ClassifyResult(Result):
    """The result fields of a topic event, and the requested number of top-scoring labels in `ranking`."""

    ranking: list[RankedLabel]

    @classmethod
    def from_result(cls, result: Result, ranking: list[RankedLabel]) -> Self:
        return cls(result.topics, result.taxonomy_version, result.model, result.flags, ranking)


@dataclass(slots=True)
class ClassifyResponse:
    """One result for each text, in the order of the request's `texts`."""

    results: list[ClassifyResult]


@dataclass(slots=True)
class ModelList:
    """The models that the operator enabled. The first classifies the Kafka stream."""

    models: list[str]


@dataclass(slots=True)
class TenantList:
    """The tenants that have a taxonomy."""

    tenants: list[str]


@dataclass(slots=True)
class ErrorResponse:
    """A stable error code in `reason`, and a human-readable `message`."""

    reason: str
    message: str
