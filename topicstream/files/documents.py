"""Parse JSON and YAML taxonomy documents, rejecting duplicate fields and keeping names and ids as written."""

import json
from typing import Any, ClassVar

import yaml

from topicstream.files.source import Source
from topicstream.schemas.taxonomy import Label, Taxonomy

# Other fields stay strings. Validation converts a boolean field's string, such as `false` or `yes`.
_NUMERIC_FIELDS = ("threshold", "min_confidence", "max_topics", "max_depth", "format_version")
_YAML_NULLS = ("", "~", "null")


def load_json(source: Source, text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=lambda pairs: _build_object(source, pairs))
    except json.JSONDecodeError as error:
        raise source.build_error(f"is not JSON: {error.msg} at line {error.lineno}, column {error.colno}.") from None
    except RecursionError:
        raise source.build_error("is nested too deeply to be a taxonomy.") from None


def load_yaml(source: Source, text: str) -> Any:
    class StringLoader(yaml.SafeLoader):
        """A loader without implicit typing, which would read the label `No` as false and the id `010` as 8."""

        yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            pairs = [(str(key.value), self._construct_field(key.value, value)) for key, value in node.value]
            return _build_object(source, pairs)

        def _construct_field(self, name: object, node: yaml.Node) -> Any:
            is_unquoted = isinstance(node, yaml.ScalarNode) and not node.style
            if is_unquoted and (name in _NUMERIC_FIELDS or node.value in _YAML_NULLS):
                return yaml.safe_load(node.value)
            return self.construct_object(node, deep=True)

    try:
        return yaml.load(text, StringLoader)
    except yaml.MarkedYAMLError as error:
        location = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise source.build_error(f"is not YAML: {error.problem}{location}.") from None
    except (yaml.YAMLError, RecursionError):
        raise source.build_error("is not YAML: it contains a control character or is nested too deeply.") from None


def _build_object(source: Source, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Build a dict from `pairs`. Reject a duplicate taxonomy or label field, which would overwrite the first.

    Other duplicates are accepted, because IPTC's Media Topics file repeats its note fields.
    """
    fields = {}
    for name, value in pairs:
        if name in fields and (name in Taxonomy.model_fields or name in Label.model_fields):
            raise source.build_error(f"has the field {name!r} twice in one object.")
        fields[name] = value
    return fields
