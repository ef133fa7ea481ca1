import csv
import dataclasses
import gzip
import json
import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from topicstream import row_classifier
from topicstream.cli import app
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.classifier import Classifier

TEXTS = ["The bank raised rates, again.", "A late goal won the match.", "Rain is due."]


@pytest.fixture
def run_classify(tiny_model, tmp_path, monkeypatch):
    """Return a function that runs `classify` in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def invoke_command(*arguments, stdin=""):
        return CliRunner().invoke(app, ["classify", "--model", str(tiny_model), *arguments], stdin)

    return invoke_command


@pytest.fixture
def command_line(tiny_model):
    return [sys.executable, "-m", "topicstream", "classify", "--model", str(tiny_model), "--labels", "Oil,Rain"]


def parse_events(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def run_with_terminal(command_line, directory, stream_name):
    """Classify TEXTS with the stream `stream_name` on a pseudo-terminal. Return the terminal output and the process."""
    input_path = directory / "in.txt"
    input_path.write_text("\n".join(TEXTS))
    controller_fd, terminal_fd = pty.openpty()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream_name: terminal_fd}
    # Read concurrently: the progress bar would block the process once the terminal's buffer is full.
    with ThreadPoolExecutor(1) as executor:
        output_future = executor.submit(read_until_nul, controller_fd)
        try:
            environment = os.environ | {"TERM": "xterm"}
            process = subprocess.run([*command_line, input_path], env=environment, text=True, check=True, **streams)
        finally:
            os.write(terminal_fd, b"\0")
    os.close(controller_fd)
    os.close(terminal_fd)
    return output_future.result().decode(), process


def read_until_nul(file_descriptor):
    data = b""
    while not data.endswith(b"\0"):
        data += os.read(file_descriptor, 4096)
    return data[:-1]


def test_classify_output_matches_python_api(run_classify, tiny_model):
    result = run_classify("--labels", 'Sports, "Arts, culture",', "--mode", "single", stdin="\n".join(TEXTS))
    taxonomy = Taxonomy(labels=["Sports", "Arts, culture"], mode="single")
    expected_results = Classifier(str(tiny_model)).classify(TEXTS, taxonomy)
    assert (result.exit_code, result.stderr) == (0, "")
    assert parse_events(result) == [
        {"id": str(row_id), "tenant": None, **dataclasses.asdict(expected)}
        for row_id, expected in enumerate(expected_results, 1)
    ]


def test_classify_multiple_batches_preserves_order_and_fields(run_classify, monkeypatch):
    monkeypatch.setattr(row_classifier, "_MAX_BATCH_ROWS", 7)
    monkeypatch.setattr(row_classifier, "_MIN_BACKGROUND_ROWS", 7)
    rows = [
        {"id": f"r{index}", "tenant": "acme", "text": "word " * (index % 9 + 1), "metadata": [10**30, index]}
        for index in range(50)
    ]
    events = parse_events(run_classify("--labels", "a,b", "-", stdin="\n".join(map(json.dumps, rows))))
    actual = [(event["id"], event["tenant"], event["metadata"]) for event in events]
    assert actual == [(row["id"], "acme", row["metadata"]) for row in rows]


def test_classify_csv_input_writes_csv_file(run_classify, tmp_path):
    (tmp_path / "topics.csv").write_text("ID;Name;Parent\n1;Trade;\n2;=Oil;1\n")
    (tmp_path / "in.csv").write_text("Body;Id\nOil fell, again;a\n")
    options = ["--taxonomy", "topics.csv", "--text-column", "body", "--threshold", "0", "--out", "out.csv"]
    result = run_classify("in.csv", *options)
    assert (result.exit_code, result.stdout) == (0, "")
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert (row["id"], row["text"], sorted(row["topic_ids"].split(" | "))) == ("a", "Oil fell, again", ["1", "2"])


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        (["--min-confidence", "0"], {"min_confidence": 0.0}),
        (["--threshold", "0.5"], {"threshold": 0.5}),
        (["--max-depth", "1", "--min-confidence", "0"], {"max_depth": 1, "min_confidence": 0.0}),
        (["--no-clean-text"], {"clean_text": False}),
        ([], {}),
    ],
)
def test_classify_options_override_taxonomy_fields(run_classify, tiny_model, tmp_path, options, fields):
    labels, texts = ["Trade", {"name": "Oil", "parent": "Trade"}], ["Oil fell.", "Thanks!"]
    (tmp_path / "labels.json").write_text(json.dumps({"labels": labels, "min_confidence": 1.0}))
    events = parse_events(run_classify("--taxonomy", "labels.json", *options, stdin="\n".join(texts)))
    taxonomy = Taxonomy(labels=labels, **{"min_confidence": 1.0} | fields)
    assert events == [
        {"id": str(row_id), "tenant": None, **dataclasses.asdict(expected)}
        for row_id, expected in enumerate(Classifier(str(tiny_model)).classify(texts, taxonomy), 1)
    ]


def test_classify_csv_qualifies_name_shared_with_label_that_is_not_topic(run_classify, tmp_path):
    login_labels = [
        {"id": parent + "-login", "name": "Login", "parent": parent, "threshold": threshold}
        for parent, threshold in (("Website", 0.0), ("App", 1.0))
    ]
    (tmp_path / "labels.json").write_text(json.dumps({"labels": ["Website", "App", *login_labels], "threshold": 1.0}))
    result = run_classify("--taxonomy", "labels.json", "--format", "csv", stdin="I cannot sign in.")
    assert next(csv.DictReader(result.stdout.splitlines()))["topics"] == "Website > Login"


def test_classify_reads_taxonomy_from_stdin(run_classify, tmp_path):
    (tmp_path / "in.txt").write_text("Oil fell.")
    [event] = parse_events(run_classify("in.txt", "--taxonomy", "-", stdin="Oil\nRain\n"))
    assert event["taxonomy_version"] == Taxonomy(labels=["Oil", "Rain"]).version


def test_classify_invalid_row_fails_after_processing_valid_rows(run_classify):
    result = run_classify("--labels", "a", stdin='{"text": "one"}\n{"text": \n{"text": "three"}\n')
    assert [event["id"] for event in parse_events(result)] == ["1", "3"]
    assert "Standard input, line 2: " in result.stderr
    assert "1 of 3 rows" in str(result.exception)


def test_classify_truncated_gzip_fails_after_processing_earlier_rows(run_classify, tmp_path):
    (tmp_path / "in.txt.gz").write_bytes(gzip.compress(b"Oil fell.\n" * 30)[:-4])
    result = run_classify("in.txt.gz", "--labels", "a")
    assert len(parse_events(result)) == 30
    assert "in.txt.gz" in str(result.exception)
    assert "gzip" in str(result.exception)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["in.csv"], "either --labels"),
        (["in.csv", "--labels", "a", "--taxonomy", "old.csv"], "either --labels"),
        (["in.csv", "--labels", " , "], "0 labels"),
        (["in.csv", "--labels", "a", "--max-depth", "999", "--out", "old.csv"], "max_depth: "),
        (["in.csv", "--labels", "a", "--out", "./in.csv"], "would overwrite"),
        (["in.csv", "--labels", "a", "--out", "new.xlsx"], "not .xlsx"),
        (["in.csv", "--labels", "a", "--out", "old.csv", "--text-column", "body"], "no column named 'body'"),
    ],
)
def test_classify_invalid_arguments_fails_without_modifying_files(run_classify, tmp_path, arguments, expected_message):
    contents = {"in.csv": "text\nOil fell.\n", "old.csv": "earlier results"}
    for name, content in contents.items():
        (tmp_path / name).write_text(content)
    assert expected_message in str(run_classify(*arguments).exception)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == contents


@pytest.mark.slow
def test_classify_pipe_emits_each_result_immediately_until_stdout_closes(command_line):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command_line, bufsize=0, **pipes) as process:
        for row_id, chunk in enumerate([b"Oil fell, again\nRain is", b" due\n", b"\nMore rain\n"], 1):
            process.stdin.write(chunk)
            assert json.loads(process.stdout.readline())["id"] == str(row_id)
        process.stdout.close()
        process.stdin.write(b"A text after stdout is closed\n")
        process.stdin.close()
        assert process.stderr.read() == b""


@pytest.mark.slow
def test_classify_stdout_terminal_prints_table(command_line, tmp_path):
    terminal_output, process = run_with_terminal(command_line, tmp_path, "stdout")
    header, *lines = terminal_output.splitlines()
    assert header.split() == ["ID", "TEXT", "TOPICS"]
    rows = [line.split()[:2] for line in lines if not line.startswith(" ")]  # indented lines list further topics
    assert rows == [["1", "The"], ["2", "A"], ["3", "Rain"]]
    assert process.stderr == ""


@pytest.mark.slow
def test_classify_stderr_terminal_shows_progress_without_changing_stdout(command_line, tmp_path):
    terminal_output, process = run_with_terminal(command_line, tmp_path, "stderr")
    assert "3 rows" in terminal_output
    assert [event["id"] for event in parse_events(process)] == ["1", "2", "3"]
