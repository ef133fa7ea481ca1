"""Process-wide state: importing the library only disables telemetry, and `main` configures the rest."""

import json
import subprocess
import sys

import pytest

IMPORT_PROGRAM = """
import json, os
original_environment = dict(os.environ)
import topicstream, topicstream.cli
print(json.dumps(dict(os.environ.items() - original_environment.items())))
"""
MAIN_PROGRAM = """
import contextlib, json, os, sys
from topicstream.cli import main
with contextlib.suppress(SystemExit):
    main()
print(json.dumps({"wait_policy": os.environ["OMP_WAIT_POLICY"], "torch_imported": "torch" in sys.modules}))
"""
LOGGING_PROGRAM = """
import contextlib, io, json, logging
from topicstream.cli import main
with contextlib.suppress(SystemExit):
    main()
with contextlib.redirect_stderr(io.StringIO()) as stderr:
    logging.getLogger("aiokafka.conn").error("aiokafka record")
    logging.getLogger("other").error("other record")
print(json.dumps(stderr.getvalue()))
"""


def run_program(program, *arguments, environment):
    """Run `program` with only the variables in `environment`, and parse its last output line as JSON."""
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}{program}", *arguments]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return json.loads(process.stdout.splitlines()[-1])


def test_import_sets_only_telemetry_variables():
    expected = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    assert run_program(IMPORT_PROGRAM, environment={}) == expected


@pytest.mark.parametrize(("environment", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_main_sets_default_wait_policy_before_importing_torch(environment, expected):
    state = run_program(MAIN_PROGRAM, "--version", environment=environment)
    assert state == {"wait_policy": expected, "torch_imported": False}


def test_main_silences_only_aiokafka_logger():
    assert run_program(LOGGING_PROGRAM, "--version", environment={}) == "other record\n"
