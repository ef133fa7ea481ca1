"""Exceptions whose messages are shown to users."""

from collections.abc import Callable

from pydantic import ValidationError

_MAX_REPORTED_ERRORS = 5
_MAX_FIELD_NAME_CHARS = 80


class TopicstreamError(Exception):
    """An expected error, with a message that is shown to the user without a traceback."""


class InvalidInputError(TopicstreamError, ValueError):
    """Input that cannot be processed, even on a retry. `reason` is a stable, machine-readable code."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def format_validation_error(error: ValidationError, format_field: Callable[[str], str] = str) -> str:
    """List the invalid fields of `error`, formatted by `format_field`. Omit their values, which may be secrets."""
    messages = []
    for detail in error.errors(include_url=False, include_input=False)[:_MAX_REPORTED_ERRORS]:
        field_path = "".join(
            f"[{part}]" if isinstance(part, int) else f".{part[:_MAX_FIELD_NAME_CHARS]}" for part in detail["loc"]
        )
        is_unknown_field = detail["type"] == "extra_forbidden"
        message = "unknown field" if is_unknown_field else detail["msg"].removeprefix("Value error, ")
        messages.append(f"{format_field(field_path.lstrip('.'))}: {message}" if field_path else message)
    omitted_count = error.error_count() - _MAX_REPORTED_ERRORS
    return "; ".join(messages) + (f"; and {omitted_count} more." if omitted_count > 0 else ".")
