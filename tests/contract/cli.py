"""Invoke the CLI in the current process."""

import json
import os

from typer.testing import CliRunner

from topicstream import TopicstreamError
from topicstream.cli import app


def invoke_cli(*arguments, environment=None, expect_error=False):
    """Return the command's stdout. `environment` replaces every inherited TOPICSTREAM_* variable."""
    variables = {name: None for name in os.environ if name.startswith("TOPICSTREAM_")} | (environment or {})
    result = CliRunner().invoke(app, list(map(str, arguments)), env=variables, catch_exceptions=expect_error)
    if expect_error:
        assert isinstance(result.exception, TopicstreamError), (result.exception, result.output)
    else:
        assert result.exit_code == 0, result.output
    return result.stdout


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
