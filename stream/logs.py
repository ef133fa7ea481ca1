"""Logging configuration: one line per log record, with event texts and secrets redacted."""

import logging
import sys
import traceback
from datetime import UTC, datetime
from pathlib import Path

import orjson
from aiokafka.errors import KafkaError

from topicstream.schemas.errors import InvalidInputError, TopicstreamError
from topicstream.stream.kafka.compat import log_messages

RATE_LIMIT_SECONDS = 10
_MAX_TRACEBACK_FRAMES = 4


def configure_logging(level: str, log_format: str) -> None:
    """Log to standard error in `log_format`, which is "text" or "json".

    A `level` below "warning" applies only to topicstream's loggers. At those levels aiokafka logs whole requests,
    including passwords and event texts.
    """
    numeric_level = logging.getLevelNamesMapping()[level.upper()]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(SingleLineFormatter(as_json=log_format == "json"))
    handler.addFilter(RateLimitFilter())
    logging.basicConfig(handlers=[handler], level=max(logging.WARNING, numeric_level), force=True)
    logging.getLogger("topicstream").setLevel(numeric_level)
    logging.getLogger("mode.timers").setLevel(logging.ERROR)  # it logs a warning for every late Faust timer
    logging.captureWarnings(True)


def format_redacted_error(error: BaseException) -> str:
    """Format `error` without quoting record contents.

    The message is included only for exception types that never quote a record. Any other error is formatted as its
    type name and its innermost traceback frames.
    """
    if isinstance(error, TopicstreamError) and not isinstance(error, InvalidInputError):
        return str(error)
    type_name = type(error).__name__
    if isinstance(error, KafkaError | OSError) or (isinstance(error, RuntimeError) and str(error).startswith("CUDA")):
        message = str(error).partition("\n")[0]
        return message if type_name in message else f"{type_name}: {message}"
    frames = traceback.extract_tb(error.__traceback__)[-_MAX_TRACEBACK_FRAMES:]
    locations = " < ".join(f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in reversed(frames))
    return f"{type_name} at {locations}" if locations else type_name


class RateLimitFilter(logging.Filter):
    """Limits third-party loggers to warnings and errors, at most one per call site every RATE_LIMIT_SECONDS.

    During a broker outage the Kafka clients repeat the same warning many times per second.
    """

    def __init__(self) -> None:
        super().__init__()
        self._suppressed_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("topicstream"):
            return True
        if record.levelno < logging.WARNING or log_messages.is_rebalance_heartbeat(record):
            return False
        call_site = record.pathname, record.lineno
        if log_messages.is_coordinator_lookup_failure(record):
            # A new cluster has no group coordinator at first, so log this error only if it persists.
            self._suppressed_until.setdefault(call_site, record.created + RATE_LIMIT_SECONDS)
        if record.created < self._suppressed_until.get(call_site, 0):
            return False
        self._suppressed_until[call_site] = record.created + RATE_LIMIT_SECONDS
        return True


class SingleLineFormatter(logging.Formatter):
    """Formats a log record as one line of text or JSON, with non-printable characters escaped."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = _format_redacted_message(record)
        message = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        if self._as_json:
            fields = {"time": timestamp, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return orjson.dumps(fields).decode()
        return f"{timestamp} {record.levelname:<7} {record.name}: {message}"


def _format_redacted_message(record: logging.LogRecord) -> str:
    message = str(record.msg)
    if isinstance(record.args, tuple) and record.args:
        message %= tuple(format_redacted_error(arg) if isinstance(arg, BaseException) else arg for arg in record.args)
    elif record.args:
        message = record.getMessage()
    if record.name == "asyncio":
        # The rest of the message contains the task's arguments and result, which can include event texts.
        message = message.partition("\n")[0].partition("(")[0]
    if record.exc_info and (error := record.exc_info[1]):
        message += f" [{format_redacted_error(error)}]"
    return message
