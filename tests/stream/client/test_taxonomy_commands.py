import json
import random

import pytest

from tests.support.commands import parse_json_lines, run_command, run_in_pty
from tests.support.deployment import Deployment
from tests.support.waiting import wait_until
from topicstream.schemas.taxonomy import Taxonomy, parse_taxonomy


@pytest.fixture
def labels_path(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_text("Sports\nÉconomie\n", encoding="utf-8")
    return path


def run_taxonomy_command(deployment, *arguments, expected_status=0):
    return run_command(deployment.setting_values, "taxonomy", *arguments, expected_status=expected_status)


def test_taxonomy_commands_put_get_list_and_delete_taxonomy(deployment, labels_path, tmp_path):
    deployment.start_worker()
    version = Taxonomy(labels=["Sports", "Économie"]).version
    assert run_taxonomy_command(deployment, "put", "acme", labels_path).stdout == f"{version}\n"
    exported_path = tmp_path / "exported.json"
    exported_path.write_text(run_taxonomy_command(deployment, "get", "acme").stdout, encoding="utf-8")
    assert run_taxonomy_command(deployment, "put", "[bold]\x1b[2J", exported_path).stdout == f"{version}\n"

    rows = parse_json_lines(run_taxonomy_command(deployment, "list"))
    assert [(row["tenant"], row["version"], row["labels"]) for row in rows] == [
        ("[bold]\x1b[2J", version, 2),
        ("acme", version, 2),
    ]
    terminal_output = run_in_pty(deployment.setting_values, "taxonomy", "list")
    assert terminal_output.startswith("TENANT")
    assert "[bold]\\x1b[2J" in terminal_output
    assert "\x1b" not in terminal_output

    run_taxonomy_command(deployment, "delete", "acme")
    for command in ("get", "delete"):
        assert "'acme' has no taxonomy" in run_taxonomy_command(deployment, command, "acme", expected_status=1).stderr


def test_taxonomy_put_without_worker_times_out_and_applies_later(kafka, tmp_path, labels_path):
    with Deployment(kafka, tmp_path) as deployment:
        assert "has no topic" in run_taxonomy_command(deployment, "list", expected_status=1).stderr
        result = run_taxonomy_command(deployment, "put", "acme", labels_path, "--timeout", 0.3, expected_status=1)
        assert "No worker applied the update within 0.3 s" in result.stderr
        assert not result.stdout
        deployment.start_worker()
        wait_until(lambda: run_taxonomy_command(deployment, "list").stdout)


def test_taxonomy_put_with_invalid_taxonomy_names_field(deployment, tmp_path):
    path = tmp_path / "invalid.json"
    path.write_text('{"labels": [{"name": "A", "parent": "B"}]}')
    assert "labels[0].parent" in run_taxonomy_command(deployment, "put", "acme", path, expected_status=1).stderr


@pytest.mark.parametrize(
    ("tenant", "expected_message"), [("t" * 257, "256 characters"), ("caf\udce9", "UTF-8")], ids=["length", "encoding"]
)
def test_taxonomy_put_with_invalid_tenant_names_constraint(deployment, labels_path, tenant, expected_message):
    assert expected_message in run_taxonomy_command(deployment, "put", tenant, labels_path, expected_status=1).stderr


def test_taxonomy_put_with_large_taxonomy_succeeds_only_within_topic_limits(deployment, tmp_path):
    deployment.start_worker()
    rng = random.Random(0)
    labels = [{"name": f"label {index}", "description": rng.randbytes(200).hex()} for index in range(10_000)]
    path = tmp_path / "large.json"
    path.write_text(json.dumps({"labels": labels}))
    run_taxonomy_command(deployment, "put", "acme", path)
    stored_json = run_taxonomy_command(deployment, "get", "acme").stdout.encode()
    assert parse_taxonomy(stored_json) == parse_taxonomy({"labels": labels})

    deployment.configure_topic(deployment.settings.table_topic, {"max.message.bytes": "100000"})
    assert (
        "A worker rejected"
        in run_taxonomy_command(deployment, "put", "beta", path, "--timeout", 4, expected_status=1).stderr
    )
    deployment.configure_topic(deployment.settings.updates_topic, {"max.message.bytes": "100000"})
    assert "max.message.bytes" in run_taxonomy_command(deployment, "put", "beta", path, expected_status=1).stderr
