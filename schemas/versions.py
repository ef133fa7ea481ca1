"""Validate a stored document's `format_version` field."""

from pydantic import AfterValidator


def require_version(supported_version: int) -> AfterValidator:
    """Return a field validator that accepts only `supported_version`."""

    def validate_version(version: int) -> int:
        if version != supported_version:
            raise ValueError(f"this release reads version {supported_version}, not {version}")
        return version

    return AfterValidator(validate_version)
