import inspect
import json
import logging
import subprocess
import sys

import pytest
from aiokafka.consumer import group_coordinator

from topicstream.stream.kafka.compat.log_messages import COORDINATOR_LOOKUP_TEMPLATE, REBALANCE_HEARTBEAT_TEMPLATE
from topicstream.stream.logs import RATE_LIMIT_SECONDS, RateLimitFilter

# This runs in a subprocess, because `configure_logging` replaces the root logger's handlers.
SCRIPT = """
import asyncio, logging
from topicstream.stream.logs import configure_logging

configure_logging("debug", {log_format!r})
project_logger, library_logger = logging.getLogger("topicstream.test"), logging.getLogger("aiokafka.conn")
secret = "SEC" + "RET"
project_logger.debug("first\\nsecond \\x1b[31m \\ud800")
library_logger.setLevel(logging.DEBUG)
library_logger.debug("Request to %s", secret)
try:
    raise KeyError(secret)
except KeyError as error:
    library_logger.exception("Crashed reason=%r", error)
for attempt in range(100):
    library_logger.error("Unable to connect, attempt %d", attempt)

async def raise_error(text):
    raise ValueError(text)

async def main():
    asyncio.create_task(raise_error(secret))
    await asyncio.sleep(0.01)

asyncio.run(main())
"""


def capture_log_lines(log_format):
    command = [sys.executable, "-c", SCRIPT.format(log_format=log_format)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()


def is_logged(log_filter, level, message, elapsed_seconds=0):
    fields = {"name": "aiokafka", "levelno": level, "msg": message, "created": 1000 + elapsed_seconds}
    return log_filter.filter(logging.makeLogRecord(fields))


@pytest.fixture(scope="module")
def json_records():
    return [json.loads(line) for line in capture_log_lines("json")]


def test_logging_drops_library_debug_records_and_repeated_errors(json_records):
    logger_names = [record["logger"] for record in json_records]
    assert logger_names == ["topicstream.test", "aiokafka.conn", "aiokafka.conn", "asyncio"]


def test_logging_escapes_non_printable_characters(json_records):
    assert json_records[0]["message"] == r"first\nsecond \x1b[31m \ud800"


def test_logging_redacts_exception_messages(json_records):
    assert "KeyError at" in json_records[1]["message"]
    assert "ValueError at" in json_records[3]["message"]
    assert "SECRET" not in str(json_records)


def test_logging_in_text_format_has_same_messages_as_json(json_records):
    lines = capture_log_lines("text")
    assert all(line.endswith(record["message"]) for line, record in zip(lines, json_records, strict=True))


def test_rate_limit_filter_logs_coordinator_lookup_error_only_if_it_persists():
    log_filter, message = RateLimitFilter(), COORDINATOR_LOOKUP_TEMPLATE
    actual = [is_logged(log_filter, logging.ERROR, message, seconds) for seconds in (0, 1, RATE_LIMIT_SECONDS + 1)]
    assert actual == [False, False, True]


def test_rate_limit_filter_drops_rebalance_heartbeat_but_logs_other_heartbeat_failures():
    log_filter = RateLimitFilter()
    assert not is_logged(log_filter, logging.WARNING, REBALANCE_HEARTBEAT_TEMPLATE)
    assert is_logged(log_filter, logging.WARNING, "Heartbeat failed: local member_id was not recognized")


@pytest.mark.parametrize("template", [REBALANCE_HEARTBEAT_TEMPLATE, COORDINATOR_LOOKUP_TEMPLATE])
def test_filtered_message_template_exists_in_installed_aiokafka(template):
    assert f'"{template}"' in inspect.getsource(group_coordinator)
