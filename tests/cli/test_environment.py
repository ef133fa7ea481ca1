"""The .env file, and the rejection of misspelt TOPICSTREAM_* variables."""

import os
import sys
from importlib.metadata import version
from unittest.mock import patch

import pytest

from tests.support.settings import get_clean_environment, to_environment
from topicstream.cli import main


@pytest.fixture
def run_main(tmp_path, monkeypatch, capsys):
    """Return a function that runs `main` in `tmp_path`, checks the exit status and returns the captured output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("Sports\n")

    def run_command_line(command, settings, expected_status):
        monkeypatch.setattr(sys, "argv", ["topicstream", *command.split()])
        environment = get_clean_environment() | to_environment(settings)
        with patch.dict(os.environ, environment, clear=True), pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == expected_status, output.err
        return output

    return run_command_line


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_env_file_invalid_value_error_names_variable(run_main, tmp_path, encoding):
    (tmp_path / ".env").write_bytes("TOPICSTREAM_PARTITIONS=many\r\n".encode(encoding))
    assert run_main("tail", {}, 1).err.startswith("Error: TOPICSTREAM_PARTITIONS: ")


def test_env_file_does_not_override_environment(run_main, tmp_path):
    (tmp_path / ".env").write_text("TOPICSTREAM_PARTITIONS=1")
    assert "TOPICSTREAM_PARTITIONS" in run_main("tail", {"partitions": 0}, 1).err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_env_file_non_utf8_is_rejected_without_quoting_content(run_main, tmp_path, encoding):
    (tmp_path / ".env").write_bytes("TOPICSTREAM_SASL_PASSWORD=café\n".encode(encoding))
    stderr = run_main("taxonomy list", {"partitions": 0}, 1).err
    assert stderr == "Error: The settings file .env is not UTF-8 text. Save it as UTF-8.\n"


@pytest.mark.parametrize(
    ("misspelt_name", "expected_name"),
    [("groupid", "GROUP_ID"), ("http_tokn", "HTTP_TOKEN"), ("modle", "MODEL"), ("input_topic", "TEXT_TOPIC")],
)
def test_misspelt_variable_error_suggests_name_without_quoting_value(run_main, misspelt_name, expected_name):
    # partitions=0 is invalid, so that the command exits before it connects even if the name check is missing.
    stderr = run_main("tail", {misspelt_name: "secret", "partitions": 0}, 1).err
    assert stderr.startswith(f"Error: TOPICSTREAM_{misspelt_name.upper()} is not a setting. Did you mean ")
    assert f"TOPICSTREAM_{expected_name}" in stderr
    assert "secret" not in stderr


@pytest.mark.parametrize(
    "command",
    [
        "worker",
        "demo",
        "send",
        "tail",
        "replay",
        "taxonomy put acme labels.txt",
        "taxonomy get acme",
        "taxonomy list",
        "taxonomy delete acme",
        "taxonomy check labels.txt --tenant acme",
        "taxonomy tune labels.txt --tenant acme --out tuned.json",
    ],
)
def test_service_command_rejects_misspelt_group_id(run_main, command):
    # The invalid partitions and log_level make each command exit before it connects even if the name check is missing.
    stderr = run_main(command, {"groupid": "test", "partitions": 0, "log_level": "invalid"}, 1).err
    assert stderr.startswith("Error: TOPICSTREAM_GROUPID is not a setting.")


@pytest.mark.parametrize("misspelt_name", ["modle", "devcie"])
@pytest.mark.parametrize(
    "command", ["classify", "evaluate labels.txt", "taxonomy check labels.txt", "train labels.txt --out model"]
)
def test_model_command_rejects_misspelt_model_variable(run_main, command, misspelt_name):
    stderr = run_main(command, {misspelt_name: "cpu"}, 1).err
    assert stderr.startswith(f"Error: TOPICSTREAM_{misspelt_name.upper()} is not a setting.")


def test_classify_ignores_misspelt_kafka_variable(run_main):
    assert "either --labels" in run_main("classify", {"groupid": "test"}, 1).err


@pytest.mark.parametrize("env_file", [b"TOPICSTREAM_GROUPID=test", "TOPICSTREAM_MODEL=café".encode("utf-16")])
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("--version", version("topicstream")),
        ("--help", "Usage:"),
        ("worker --help", "Usage:"),
        ("taxonomy put --help", "Usage:"),
    ],
)
def test_help_and_version_succeed_with_invalid_environment(run_main, tmp_path, env_file, command, expected):
    (tmp_path / ".env").write_bytes(env_file)
    assert expected in run_main(command, {"modle": "te-wiki"}, 0).out


def test_name_validation_accepts_kubernetes_service_variables(run_main):
    suffixes = "PORT", "SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_8000_TCP", "PORT_8000_TCP_ADDR"
    services = "", "API_", "WORKER_", "KAFKA_", "METRICS_"
    variables = {service + suffix: "1" for service in services for suffix in suffixes}
    # Settings are validated after the names, so an error about partitions shows that every name was accepted.
    stderr = run_main("worker", variables | {"partitions": 0}, 1).err
    assert stderr.startswith("Error: TOPICSTREAM_PARTITIONS: ")
