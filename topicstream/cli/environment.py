"""The process environment of a command: OpenMP, the .env file and misspelt TOPICSTREAM_* variables."""

import os
from collections.abc import Set
from difflib import get_close_matches

from dotenv import load_dotenv

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream import ENV_PREFIX

_MIN_NAME_SIMILARITY = 0.75


def configure_openmp() -> None:
    """Set OMP_WAIT_POLICY to PASSIVE unless it is already set. torch reads the variable on import.

    Otherwise torch's idle threads busy-wait between batches, on the cores that the encoder needs.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def load_env_file() -> None:
    """Set each variable in ./.env that is not already set."""
    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except ValueError:  # invalid UTF-8, or UTF-16 without a byte order mark: variables cannot contain its NUL bytes
        raise TopicstreamError("The settings file .env is not UTF-8 text. Save it as UTF-8.") from None


def validate_model_variables() -> None:
    """Reject a misspelt TOPICSTREAM_MODEL or TOPICSTREAM_DEVICE, which would silently select the default."""
    _reject_misspelt_variables({"MODEL", "DEVICE"})


def validate_service_variables() -> None:
    """Reject a misspelling of any worker or Kafka setting.

    A misspelt GROUP_ID would put a test worker in the default group, where it consumes another deployment's events.
    """
    from topicstream.stream.worker.settings import WorkerSettings

    _reject_misspelt_variables({field.upper() for field in WorkerSettings.model_fields})


def _reject_misspelt_variables(setting_names: Set[str]) -> None:
    """Raise TopicstreamError if a TOPICSTREAM_* variable is similar but not equal to one of `setting_names`.

    Dissimilar names are allowed, because Kubernetes defines such variables for each service named `topicstream*`.
    """
    names = {name.removeprefix(ENV_PREFIX) for name in map(str.upper, os.environ) if name.startswith(ENV_PREFIX)}
    for name in sorted(names - setting_names):
        if get_close_matches(name, setting_names, cutoff=_MIN_NAME_SIMILARITY):
            suggestions = " or ".join(ENV_PREFIX + match for match in get_close_matches(name, setting_names))
            raise TopicstreamError(f"{ENV_PREFIX}{name} is not a setting. Did you mean {suggestions}?")
