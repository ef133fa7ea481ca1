"""Behaviour that commands share: the version, file errors and standard input."""

from importlib.metadata import version

import pytest

from tests.support.commands import invoke_cli, run_command
from topicstream.schemas.errors import TopicstreamError


def test_version_option_prints_package_version():
    assert run_command({}, "--version").stdout == f"{version('topicstream')}\n"


@pytest.mark.slow
def test_unwritable_output_file_error_names_path(tiny_model, tmp_path):
    options = "--labels", "a", "--model", tiny_model, "--out", "absent/out.csv"
    process = run_command({}, "classify", *options, input="A text.", expected_status=1, cwd=tmp_path)
    assert process.stderr == "Error: absent/out.csv: No such file or directory.\n"


@pytest.mark.parametrize(
    "command",
    [
        "classify --taxonomy -",
        "demo - --taxonomy -",
        "taxonomy check - --texts -",
        "taxonomy tune - --texts - --out a.json",
    ],
)
def test_stdin_as_both_texts_and_taxonomy_is_rejected(command):
    with pytest.raises(TopicstreamError, match="not both"):
        invoke_cli(*command.split(), stdin="Sports\n")


@pytest.mark.parametrize("command", ["classify --labels a", "taxonomy tune labels.txt --texts -"])
def test_output_path_redirected_to_stdin_is_not_overwritten(command, tmp_path):
    (tmp_path / "labels.txt").write_text("Sports")
    texts_path = tmp_path / "texts.json"
    texts_path.write_text('{"text": "A goal."}')
    with texts_path.open() as stdin:
        arguments = *command.split(), "--out", texts_path.name
        process = run_command({}, *arguments, expected_status=1, cwd=tmp_path, stdin=stdin, input=None)
    assert "would overwrite" in process.stderr
    assert texts_path.read_text() == '{"text": "A goal."}'
