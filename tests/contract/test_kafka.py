"""The Kafka records of commit 28ba4ad load in the current code, and a worker keeps that commit's public names."""

import json

import pytest

from tests.contract import names
from tests.contract.cluster import restore_dead_letters, restore_table
from tests.contract.samples import QUANTIZATION_TOLERANCE, SAMPLES_DIRECTORY, TUNED_EVENT, read_sample

SKIP_REASONS = {"already_replayed", "no_taxonomy", "failed_again", "not_an_event", "source_gone", "too_large"}
WORKER_COLLECTORS = {
    "metrics": names.collect_metrics,
    "reason_codes": names.collect_reason_codes,
    "openapi": names.collect_openapi,
}


def select_keys(rows, expected_rows):
    """Drop the keys that `expected_rows` lack, so that added keys pass."""
    return [{key: row[key] for key in expected_row} for row, expected_row in zip(rows, expected_rows, strict=True)]


def to_format_2(taxonomy_fields):
    """Only `format_version` changes, because neither recorded taxonomy has format 1's default threshold."""
    return taxonomy_fields | {"format_version": 2}


@pytest.fixture(scope="module")
def stored_cluster(kafka):
    """The stored table, dead letters and replay log, with no worker."""
    return restore_dead_letters(kafka)


@pytest.fixture(scope="module")
def first_replay(stored_cluster):
    """The report of the first `replay`, and the records that it sent."""
    previous_count = len(stored_cluster.read_records("text"))
    report = stored_cluster.replay_dead_letters()
    return report, stored_cluster.read_records("text")[previous_count:]


@pytest.fixture(scope="module")
def worker_cluster(kafka):
    return restore_table(kafka)


@pytest.fixture(scope="module")
def fetch_path(worker_cluster, embedding_directory, tmp_path_factory):
    """An HTTP GET on a worker that serves the stored table."""
    with worker_cluster.run_worker(embedding_directory, tmp_path_factory.mktemp("worker")) as fetch:
        yield fetch


@pytest.fixture(scope="module")
def topic_record(worker_cluster, fetch_path):
    worker_cluster.write_records("text", [{"value": json.dumps(TUNED_EVENT)}])
    return worker_cluster.read_records("output", 1)[0]


def test_taxonomy_list_on_format_1_table_gives_recorded_rows(stored_cluster, expected):
    assert select_keys(stored_cluster.list_taxonomies(), expected["taxonomy_list"]) == expected["taxonomy_list"]


@pytest.mark.parametrize("tenant", ["plain", "tuned"])
def test_taxonomy_get_on_format_1_table_gives_recorded_taxonomy(tenant, stored_cluster, expected):
    assert json.loads(stored_cluster.invoke_cli("taxonomy", "get", tenant)) == to_format_2(
        expected["taxonomy_get"][tenant]
    )


def test_taxonomy_get_after_format_1_deletion_fails(stored_cluster):
    assert stored_cluster.invoke_cli("taxonomy", "get", "deleted", expect_error=True) == ""


def test_tail_on_format_1_dead_letters_gives_recorded_rows(stored_cluster, expected):
    assert select_keys(stored_cluster.tail_dead_letters(), expected["tail"]) == expected["tail"]


def test_replay_with_format_1_log_skips_already_replayed(first_replay):
    report, _ = first_replay
    assert report["left"]["already_replayed"] == 2


def test_replay_with_every_skip_reason_gives_recorded_report(first_replay, expected):
    report, _ = first_replay
    assert report["left"].keys() == SKIP_REASONS
    assert report.items() >= expected["replay"].items()


def test_replay_of_format_1_dead_letter_sends_recorded_record(first_replay, expected):
    _, records = first_replay
    [expected_record] = expected["replayed_records"]
    # A concurrent test run on the same broker can add copies.
    assert records
    assert all(record == expected_record for record in records)


def test_replay_after_extending_format_1_log_sends_nothing(stored_cluster, first_replay):
    report = stored_cluster.replay_dead_letters()
    assert (report["replayed"], report["left"]["already_replayed"]) == (0, 3)


def test_worker_on_format_1_table_omits_deleted_tenant(fetch_path):
    tenants = json.loads(fetch_path("/v1/taxonomies"))["tenants"]
    assert {"plain", "tuned"} <= set(tenants)
    assert "deleted" not in tenants


@pytest.mark.parametrize("tenant", ["plain", "tuned"])
def test_worker_on_format_1_table_serves_recorded_taxonomy(tenant, fetch_path, expected):
    assert json.loads(fetch_path(f"/v1/taxonomies/{tenant}")) == to_format_2(expected["taxonomy_get"][tenant])


def test_worker_on_format_1_table_publishes_recorded_event(topic_record, expected):
    event, expected_event = json.loads(topic_record["value"]), dict(expected["topic_event"])
    scores, expected_scores = (
        {topic["id"]: topic["score"] for topic in fields.pop("topics")} for fields in (event, expected_event)
    )
    assert event.items() >= expected_event.items()
    assert scores == pytest.approx(expected_scores, abs=QUANTIZATION_TOLERANCE)


def test_worker_topic_event_for_valid_text_keeps_released_names(topic_record, released_names):
    assert released_names["topic_event"] - names.collect_record_names([topic_record]) == set()


def test_worker_table_record_for_new_taxonomy_keeps_released_names(worker_cluster, fetch_path):
    worker_cluster.invoke_cli("taxonomy", "put", "new", SAMPLES_DIRECTORY / "taxonomies" / "tuned.json")
    released = names.collect_record_names([row for row in read_sample("kafka/table.json") if row["key"] == "tuned"])
    assert released - names.collect_record_names(worker_cluster.read_records("table")[-1:]) == set()


def test_worker_dead_letter_for_unknown_tenant_keeps_released_headers(worker_cluster, fetch_path):
    released_record = read_sample("kafka/dead_letter.json")[1]
    worker_cluster.write_records("text", [{"value": json.dumps({"tenant": "deleted", "text": "A goal."})}])
    [record] = worker_cluster.read_records("dead_letter", 1)
    assert dict(record["headers"])["error.reason"] == "unknown_tenant"
    assert dict(record["headers"]).keys() >= dict(released_record["headers"]).keys()


def test_worker_consumer_groups_after_start_keep_released_names(worker_cluster, topic_record, released_names):
    assert released_names["consumer_groups"] - names.collect_group_suffixes(worker_cluster) == set()


@pytest.mark.parametrize("category", WORKER_COLLECTORS)
def test_public_names_over_http_include_released_names(category, fetch_path, released_names):
    assert released_names[category] - WORKER_COLLECTORS[category](fetch_path) == set()
