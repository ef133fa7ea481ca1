"""The taxonomy model: a tenant's labels, and the rules for selecting topics from their scores.

Field names are stored in JSON and hashed into `Taxonomy.version`, so they must not change.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

import orjson
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, field_validator, model_validator

from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError, format_validation_error
from topicstream.schemas.fallback_names import is_fallback_name
from topicstream.schemas.serde.json import decode_json
from topicstream.schemas.versions import require_version

FORMAT_VERSION = 2
_FORMAT_1_DEFAULT_THRESHOLD = 0.5

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.MAX_NAME_CHARS)]
Id = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.MAX_ID_CHARS)]
Example = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.MAX_EXAMPLE_CHARS)]
Threshold = Annotated[float, Field(ge=0, le=1, strict=True)]
_BASE64_PATTERN = r"^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"
_LABEL_COUNT_SCHEMA: dict[str, Any] = {"minItems": 1, "maxItems": limits.MAX_LABELS}


class _StrictModel(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class Label(_StrictModel):
    """A topic. A string is shorthand for a label with that id and name."""

    name: Name
    id: Id = Field(default="", description="Defaults to the name.")
    parent: Id | None = None
    description: Annotated[str, Field(max_length=limits.MAX_DESCRIPTION_CHARS)] | None = None
    keywords: Annotated[tuple[Name, ...], Field(max_length=limits.MAX_KEYWORDS)] = ()
    examples: Annotated[tuple[Example, ...], Field(max_length=limits.MAX_EXAMPLES)] = ()
    exclude: Annotated[
        tuple[Example, ...],
        Field(max_length=limits.MAX_EXAMPLES, description="Phrases and texts that do not belong under the label."),
    ] = ()
    threshold: Threshold | None = Field(default=None, description="Overrides the taxonomy's threshold.")
    fallback: bool | None = Field(
        default=None,
        description="The label is the topic when no sibling is. Defaults to true for names such as Other.",
    )

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"name": value} if type(value) in (str, int) else value

    def model_post_init(self, context: Any, /) -> None:
        self.__dict__["id"] = self.id or self.name


class TunedLabel(_StrictModel):
    """The term that tuning adds to a label's logit: `scale * weights . text_vector + bias`."""

    wording: Annotated[str, Field(max_length=64, description="Hash of the label's text at tuning time.")]
    weights: Annotated[str, Field(max_length=8192, pattern=_BASE64_PATTERN, description="Base64-encoded int8 values.")]
    scale: Annotated[float, Field(ge=0, le=100)]
    bias: Annotated[float, Field(ge=-1000, le=1000)]


class Tuning(_StrictModel):
    """The output of `taxonomy tune`. It applies only to the model named in `model`."""

    model: Name
    labels: dict[str, TunedLabel]
    supervised: bool | None = Field(default=None, description="Whether any text had labels. Absent in format 1.")


class SelectionCriteria(NamedTuple):
    """The lowest score and confidence at which a label is a topic. A value of 0 imposes no condition."""

    min_score: float
    min_confidence: float


class Taxonomy(_StrictModel):
    format_version: Annotated[int, require_version(FORMAT_VERSION)] = FORMAT_VERSION
    labels: Annotated[tuple[Label, ...], Field(fail_fast=True, json_schema_extra=_LABEL_COUNT_SCHEMA)]
    mode: Literal["multi", "single"] = "multi"
    min_confidence: Threshold | None = Field(
        default=None, description="The lowest confidence of a topic. Defaults to the model's value."
    )
    threshold: Threshold | None = Field(
        default=None, description="The lowest score of a topic. If set, it replaces the default min_confidence."
    )
    max_topics: Annotated[int, Field(ge=1, le=limits.MAX_LABELS, strict=True)] = 5
    max_depth: Annotated[int, Field(ge=1, le=limits.MAX_LABEL_DEPTH, strict=True)] | None = Field(
        default=None, description="The deepest level at which topics are reported. Root labels are at level 1."
    )
    clean_text: bool = Field(
        default=True, description="Remove markup, quoted replies, signatures, disclaimers and URLs before scoring."
    )
    tuned: Tuning | None = None

    if TYPE_CHECKING:

        def __init__(self, *, labels: Sequence[Label | str | Mapping[str, Any]], **fields: Any) -> None: ...

    @model_validator(mode="before")
    @classmethod
    def _migrate_format_1(cls, fields: Any) -> Any:
        """Convert format 1, which stored the default threshold in a taxonomy that set none."""
        if isinstance(fields, dict) and fields.get("format_version") == 1:
            fields = fields | {"format_version": FORMAT_VERSION}
            if fields.get("threshold") == _FORMAT_1_DEFAULT_THRESHOLD:
                del fields["threshold"]
        return fields

    @field_validator("labels", mode="before")
    @classmethod
    def _validate_label_count(cls, labels: Any) -> Any:
        if isinstance(labels, Iterable) and not isinstance(labels, str | Mapping):
            labels = list(labels)
        if isinstance(labels, list) and not 1 <= len(labels) <= limits.MAX_LABELS:
            raise ValueError(f"there are {len(labels):,} labels; a taxonomy must have from 1 to {limits.MAX_LABELS:,}")
        return labels

    @model_validator(mode="after")
    def _validate_hierarchy(self) -> Self:
        ancestor_ids = set(chain.from_iterable(self.paths.values()))  # `paths` raises ValueError if it is invalid
        for index, label in enumerate(self.labels):
            if label.fallback and label.id in ancestor_ids:
                raise ValueError(f"labels[{index}].fallback: {label.id!r} has children, so it cannot be a fallback")
        return self

    @cached_property
    def paths(self) -> dict[str, tuple[str, ...]]:
        """Map each label's id to its ancestors' ids, root first."""
        parent_ids: dict[str, str | None] = {}
        for index, label in enumerate(self.labels):
            if label.id in parent_ids:
                raise ValueError(f"labels[{index}].id: {label.id!r} is used twice")
            parent_ids[label.id] = label.parent
        for index, label in enumerate(self.labels):
            if label.parent is not None and label.parent not in parent_ids:
                raise ValueError(f"labels[{index}].parent: {label.id!r} has the unknown parent {label.parent!r}")
        paths = {}
        for index, label in enumerate(self.labels):
            lineage = [label.id]
            while (parent := parent_ids[lineage[-1]]) is not None:
                if parent in lineage:
                    raise ValueError(f"labels[{index}].parent: {' > '.join([*lineage, parent])} is a cycle")
                if len(lineage) == limits.MAX_LABEL_DEPTH:
                    raise ValueError(f"labels[{index}].parent: the depth limit is {limits.MAX_LABEL_DEPTH} levels")
                lineage.append(parent)
            paths[label.id] = tuple(lineage[:0:-1])
        return paths

    @cached_property
    def fallback_ids(self) -> frozenset[str]:
        """The ids of the fallback labels. By default, a label with children or with its own threshold is not one."""
        names_by_id = {label.id: label.name for label in self.labels}
        child_names: dict[str | None, set[str]] = {}
        for label in self.labels:
            child_names.setdefault(label.parent, set()).add(label.name.casefold())

        def is_fallback(label: Label) -> bool:
            if label.fallback is not None or label.threshold is not None or label.id in child_names:
                return bool(label.fallback)
            return is_fallback_name(label.name, names_by_id.get(label.parent or ""), child_names[label.parent])

        return frozenset(label.id for label in self.labels if is_fallback(label))

    @cached_property
    def version(self) -> str:
        """Hash the content. The hash is the cache key of compiled taxonomies, so it has 64 bits to avoid collisions."""
        fields = self.to_dict()
        # The table stores each version beside its taxonomy, so migration from format 1 must not change the hash.
        if self.threshold != _FORMAT_1_DEFAULT_THRESHOLD:
            fields = {"threshold": _FORMAT_1_DEFAULT_THRESHOLD} | fields | {"format_version": 1}
        return hashlib.sha256(orjson.dumps(fields, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]

    def get_criteria(self, label: Label, default_min_confidence: float) -> SelectionCriteria:
        """Return the conditions that `label` must meet. A threshold replaces `default_min_confidence`."""
        if label.id in self.fallback_ids:
            return SelectionCriteria(label.threshold or 0, 0)
        if self.mode == "single":
            # Format 1 tuning wrote label thresholds that were fitted for multi mode.
            threshold = None if self.tuned and self.tuned.supervised is None else label.threshold
        else:
            threshold = self.threshold if label.threshold is None else label.threshold
        if self.min_confidence is not None:
            return SelectionCriteria(threshold or 0, self.min_confidence)
        return SelectionCriteria(0, default_min_confidence) if threshold is None else SelectionCriteria(threshold, 0)

    def to_dict(self) -> dict[str, Any]:
        fields = self.model_dump(mode="json", include={"format_version", "mode", "max_topics"})
        return fields | self.model_dump(mode="json", exclude_defaults=True)

    def to_json(self, *, readable: bool = False) -> bytes:
        return orjson.dumps(self.to_dict(), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE if readable else 0)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a validated copy with `update` applied. Pydantic's implementation would keep the cached `version`."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | dict(update or {}))


def parse_taxonomy(value: object) -> Taxonomy:
    """Validate `value`, which is a record's bytes or decoded JSON. Raise InvalidInputError if it is invalid."""
    fields = decode_json(value, limits.MAX_TAXONOMY_BYTES) if isinstance(value, bytes) else value
    if not isinstance(fields, dict):
        raise InvalidInputError("invalid_taxonomy", 'A taxonomy must be an object such as {"labels": ["Sports"]}.')
    try:
        return Taxonomy.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError("invalid_taxonomy", format_validation_error(error)) from None
