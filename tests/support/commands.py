"""Runs `topicstream` commands, either in a subprocess with settings in its environment, or in the test process."""

import json
import os
import pty
import signal
import subprocess
import sys

from typer.testing import CliRunner

from tests.support.settings import get_clean_environment, to_environment
from topicstream.cli import app

_COMMAND_TIMEOUT_SECONDS = 180


def start_command(settings, *arguments, **popen_options):
    """Start `topicstream *arguments` with `settings` as environment variables, and return the Popen object."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-m", "topicstream", *map(str, arguments)]
    environment = get_clean_environment() | to_environment(settings)
    return subprocess.Popen(
        command, env=environment, text=True, preexec_fn=_restore_sigint_handler, **pipes | popen_options
    )


def _restore_sigint_handler():
    # A shell starts a background job with SIGINT ignored, and child processes inherit that disposition.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def run_command(settings, *arguments, input="", expected_status=0, **popen_options):
    """Run `topicstream *arguments` with `input` on stdin. Assert the `expected_status` and no traceback."""
    with start_command(settings, *arguments, **popen_options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout=_COMMAND_TIMEOUT_SECONDS)
        finally:
            process.kill()
    assert process.returncode == expected_status, stderr
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(arguments, expected_status, stdout, stderr)


def invoke_cli(*arguments, stdin=None):
    """Run a command in this process and return its stdout. This is faster than `run_command`; exceptions propagate."""
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_in_pty(settings, *arguments):
    """Run `topicstream *arguments` with stdout attached to a pseudo-terminal, and return the output."""
    master_fd, slave_fd = pty.openpty()
    try:
        run_command(settings, *arguments, stdout=slave_fd)
        os.write(slave_fd, b"\0")  # A sentinel for the end of the output.
        output = b""
        while not output.endswith(b"\0"):
            output += os.read(master_fd, 4096)
        return output[:-1].decode().replace("\r\n", "\n")
    finally:
        os.close(master_fd)
        os.close(slave_fd)


def parse_json_lines(process):
    return [json.loads(line) for line in process.stdout.split("\n") if line]
