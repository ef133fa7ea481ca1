import json
import re
import signal
import socket
from contextlib import contextmanager
from unittest.mock import ANY, Mock

import pytest

from tests.support.commands import parse_json_lines, run_command, start_command
from tests.support.fake_classifier import POISON_PREFIX, FakeClassifier
from tests.support.worker_process import open_url
from topicstream.cli.commands.demo import _print_row_error
from topicstream.cli.output import open_event_writer
from topicstream.files.texts import Row
from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.events import Result, Topic, serialize_topic_event
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.classifier import Classifier
from topicstream.stream.client.blocking import enter_on_background_loop
from topicstream.stream.demo import samples
from topicstream.stream.demo.broker import RETAINED_BYTES
from topicstream.stream.demo.row_sender import RowSender, _estimate_max_result_bytes
from topicstream.stream.demo.service import build_demo_settings, run_demo

pytestmark = pytest.mark.slow


@contextmanager
def open_row_sender(classifier, output_path, on_error):
    demo_context = run_demo(build_demo_settings(http_enabled=False), {"fake": classifier})
    with enter_on_background_loop(demo_context) as (portal, demo), open_event_writer(path=output_path) as writer:
        yield RowSender(portal, demo, writer.write, on_error)


def test_demo_with_cluster_settings_ignores_them_and_tags_samples(tiny_model):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        fields = {"bootstrap_servers": address, "sasl_username": "u", "sasl_password": "p", "partitions": 50}
        result = run_command(fields, "demo", "--model", tiny_model)
    assert [(event["tenant"], event["taxonomy_version"]) for event in parse_json_lines(result)] == [
        *[(samples.NEWSROOM_TENANT, samples.NEWS_TAXONOMY.version)] * len(samples.NEWS_TEXTS),
        *[(samples.HELPDESK_TENANT, samples.HELP_TAXONOMY.version)] * len(samples.HELP_TEXTS),
        (samples.HELPDESK_TENANT, samples.CHANGED_HELP_TAXONOMY.version),
    ]
    assert not re.search("WARNING|ERROR|Warning|Task|Unclosed", result.stderr)


def test_demo_with_file_prints_classifier_scores_in_order_and_reports_invalid_row(tiny_model, tmp_path):
    texts = [f"the bank {'rain ' * (index % 9)}goal {index}" for index in range(200)]
    rows = [json.dumps({"id": "same", "text": text, "metadata": index}) for index, text in enumerate(texts)]
    (tmp_path / "texts.jsonl").write_text("\n".join([*rows, "{"]))
    (tmp_path / "labels.json").write_text('{"labels": ["weather", "finance", "sports"], "mode": "single"}')
    result = run_command(
        {}, "demo", "texts.jsonl", "--taxonomy", "labels.json", "--model", tiny_model, expected_status=1, cwd=tmp_path
    )
    assert "line 201" in result.stderr
    events = parse_json_lines(result)
    assert [event["metadata"] for event in events] == list(range(200))
    expected_scores = Classifier(tiny_model, "cpu").scores(texts, Taxonomy(labels=["weather", "finance", "sports"]))
    assert [event["topics"][0]["score"] for event in events] == pytest.approx(list(expected_scores.max(1)), abs=0.01)


def test_demo_with_closed_stdout_exits_without_error_message(tiny_model, tmp_path):
    (tmp_path / "texts.txt").write_text(f"{'the bank rates rose ' * 50}\n" * 20_000)
    with start_command({}, "demo", tmp_path / "texts.txt", "--model", tiny_model) as process:
        assert all(process.stdout.readline() for _ in range(50))
        process.stdout.close()
        assert process.wait(60) == 1
        assert process.stderr.read().endswith("embedded Kafka broker.\n")


def test_demo_with_serve_option_serves_playground_until_sigterm(tiny_model):
    with start_command({"http_port": 0}, "demo", "--serve", "--model", tiny_model) as process:
        try:
            url = next(match[1] for line in process.stderr if (match := re.search(r"playground.* (http\S+)", line)))
            assert url.startswith("http://127.0.0.1:")
            assert b"<html" in open_url(url).read()
            assert samples.HELPDESK_TENANT.encode() in open_url(f"{url}v1/taxonomies").read()
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
            assert not process.stderr.read()
        finally:
            process.kill()


def test_row_sender_with_input_above_broker_retention_loses_no_event(tmp_path, capsys):
    sizes = [4_000_000, RETAINED_BYTES // 2, 400_000, 1_000_000] * 3 + [5_000] * 8_000
    rows = [
        Row(index, str(index), POISON_PREFIX if index == 20 else "A text.", f"tenant {index % 30}", None, "m" * size)
        for index, size in enumerate(sizes)
    ]
    output_path = tmp_path / "output.jsonl"
    on_error = Mock(wraps=_print_row_error)
    with open_row_sender(FakeClassifier(), output_path, on_error) as sender:
        sender.send_rows(rows, Taxonomy(labels=["x" * 300]))
        with output_path.open() as output_file:
            actual_ids = [int(json.loads(line)["id"]) for line in output_file]
    assert actual_ids == [index for index in range(len(rows)) if index != 20]
    assert sender.error_count == 1
    on_error.assert_called_once_with(20, ANY)
    assert "Line 20: " in capsys.readouterr().err


def test_result_size_estimate_covers_event_with_many_topics():
    taxonomy = Taxonomy(labels=[f"Label {index}" for index in range(1000)], max_topics=1000)
    topics = [Topic(label.id, label.name, 0.123456, [], 0.123456) for label in taxonomy.labels]
    event = serialize_topic_event("1", "acme", Result(topics, taxonomy.version, "model@0", []))
    assert len(event) <= _estimate_max_result_bytes(taxonomy) < 2 * len(event)


def test_row_sender_with_failed_worker_raises_worker_error(tmp_path):
    fault_path, taxonomy, rows = tmp_path / "fault", Taxonomy(labels=["Sports"]), [Row(1, "1", "A text.", "acme")]
    with open_row_sender(FakeClassifier(fault_file=fault_path), tmp_path / "output.jsonl", Mock()) as sender:
        sender.send_rows(rows, taxonomy)
        fault_path.write_text("out of memory")
        with pytest.raises(TopicstreamError, match="OutOfMemoryError"):
            sender.send_rows(rows, taxonomy)
