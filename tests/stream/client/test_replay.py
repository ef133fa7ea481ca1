import asyncio
import random
from collections import Counter

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from tests.support.commands import parse_json_lines, run_command, run_in_pty
from tests.support.deployment import run_on_cluster
from topicstream.schemas.errors import TopicstreamError
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.client.replay import Replay, ReplayFilter, SkipReason
from topicstream.stream.client.replay_log import ReplayLog
from topicstream.stream.kafka.writer import TopicWriter
from topicstream.stream.taxonomies.repository import update_taxonomies


def run_replay(deployment, **filter_fields):
    return run_on_cluster(deployment.settings, lambda cluster: Replay(cluster, ReplayFilter(**filter_fields)).run())


def put_taxonomies(deployment, *tenants):
    changes = dict.fromkeys(tenants, Taxonomy(labels=["Sports"]))
    run_on_cluster(deployment.settings, lambda cluster: update_taxonomies(cluster, changes, 60))


def delete_all_records(deployment, topic):
    end_offsets = [TopicPartition(topic, partition, OFFSET_END) for partition in range(deployment.settings.partitions)]
    for future in deployment.admin.delete_records(end_offsets).values():
        future.result()


def test_skip_reason_values_match_published_json_keys():
    expected_keys = {"already_replayed", "no_taxonomy", "failed_again", "not_an_event", "source_gone", "too_large"}
    assert set(SkipReason) == expected_keys


def test_replay_command_resends_event_once_with_original_identity(deployment):
    deployment.start_worker()
    headers = [("traceparent", b"00-1-2-01")]
    deployment.send_events({"tenant": "acme", "text": "A late goal."}, key="k", headers=headers, partition=2)
    [dead_letter] = deployment.dead_letters.wait_for_records(1)
    assert "1: the tenant still has no taxonomy" in run_in_pty(deployment.setting_values, "replay")
    put_taxonomies(deployment, "acme")
    for arguments, expected_count in (
        (["--dry-run"], 1),
        (["--reason", "empty_text"], 0),
        (["--tenant", "acme"], 1),
        ([], 0),
    ):
        [report] = parse_json_lines(run_command(deployment.setting_values, "replay", *arguments))
        assert report["replayed"] == expected_count
    assert report["left"] == {"already_replayed": 1}

    deployment.results.wait_for_records(1)
    [result] = deployment.results.read_all_records()
    assert (result.id, result.message.key()) == (f"{deployment.settings.text_topic}:2:0", b"k")
    assert result.headers["ce_id"] == dead_letter.headers["error.origin"]
    assert result.headers["traceparent"] == b"00-1-2-01"


def test_replay_command_with_unknown_reason_lists_valid_reasons(deployment):
    stderr = run_command(deployment.setting_values, "replay", "--reason", "unknown-tenant", expected_status=1).stderr
    assert "'unknown-tenant'" in stderr
    assert "unknown_tenant" in stderr


def test_replay_with_overlapping_filters_sends_each_event_once_in_key_order(deployment):
    deployment.start_worker()
    rng, tenants = random.Random(0), list("abcdef")
    events = [{"id": index, "tenant": rng.choice(tenants), "text": "A text."} for index in range(6000)]
    for event in events:
        deployment.produce_record(deployment.settings.text_topic, event, key=event["tenant"])
    deployment.flush()
    # Duplicate 50 dead letters, as a worker does after a crash between publishing and committing.
    for dead_letter in deployment.dead_letters.wait_for_records(6000)[:50]:
        message = dead_letter.message
        deployment.produce_record(
            message.topic(), message.value(), headers=message.headers(), partition=message.partition()
        )
    deployment.flush()

    sent_count = 0
    for tenant in rng.sample(tenants, 5):
        put_taxonomies(deployment, tenant)
        sent_count += run_replay(deployment, tenants=rng.sample(tenants, 3)).sent_counts.total()
    put_taxonomies(deployment, *tenants)
    assert 0 < sent_count < 6000
    assert sent_count + run_replay(deployment, reasons=["unknown_tenant"]).sent_counts.total() == 6000
    assert run_replay(deployment).skipped_counts == {SkipReason.ALREADY_REPLAYED: 6050}
    deployment.results.wait_for_records(6000)
    results = deployment.results.read_all_records()
    for tenant in tenants:
        actual_ids = [int(result.id) for result in results if result.json["tenant"] == tenant]
        assert actual_ids == [event["id"] for event in events if event["tenant"] == tenant]


def test_replay_skips_rejected_updates_and_repeated_failures(deployment):
    deployment.start_worker()
    deployment.send_events(b"{", None)
    deployment.put_taxonomy("acme", b"{")
    deployment.dead_letters.wait_for_records(3)
    first_report = run_replay(deployment)
    assert first_report.sent_counts == Counter(invalid_json=1, invalid_event=1)
    assert first_report.skipped_counts == {SkipReason.NOT_AN_EVENT: 1}

    deployment.dead_letters.wait_for_records(5)
    second_report = run_replay(deployment)
    assert (second_report.sent_counts.total(), second_report.skipped_counts[SkipReason.FAILED_AGAIN]) == (0, 2)
    assert run_replay(deployment, include_repeated_failures=True).sent_counts.total() == 2


def test_replay_with_omitted_value_reads_source_record(deployment):
    deployment.start_worker()
    deployment.configure_topic(deployment.settings.dead_letter_topic, {"max.message.bytes": "5000"})
    padding = random.Random(0).randbytes(20_000).hex()
    deployment.send_events({"tenant": "expired", "text": padding})
    deployment.dead_letters.wait_for_records(1)
    delete_all_records(deployment, deployment.settings.text_topic)
    events = [{"id": index, "tenant": "acme", "text": "A text.", "metadata": padding} for index in range(10)]
    deployment.send_events(*events, key="k")
    assert {record.headers["error.omitted"] for record in deployment.dead_letters.wait_for_records(11)} == {b"value"}
    put_taxonomies(deployment, "acme", "expired")

    command_result = run_command(deployment.setting_values, "replay", expected_status=1)
    [report] = parse_json_lines(command_result)
    assert (report["replayed"], report["left"]) == (10, {"source_gone": 1})
    assert "cannot be replayed" in command_result.stderr
    actual = [(result.id, result.json["metadata"]) for result in deployment.results.wait_for_records(10)]
    assert actual == [(str(index), padding) for index in range(10)]


def test_replay_cancelled_after_send_still_logs_fingerprints(deployment, monkeypatch):
    deployment.start_worker()
    deployment.send_events({"tenant": "acme", "text": "A text."})
    deployment.dead_letters.wait_for_records(1)
    put_taxonomies(deployment, "acme")
    original_write = TopicWriter.write_records

    async def run_cancelled_replay(cluster):
        replay_task = asyncio.current_task()

        async def write_then_cancel_replay(self, records):
            offsets = await original_write(self, records)
            if b"A text." in (records[0].value or b""):
                replay_task.cancel()
            return offsets

        with monkeypatch.context() as patch:
            patch.setattr(TopicWriter, "write_records", write_then_cancel_replay)
            await Replay(cluster, ReplayFilter()).run()

    with pytest.raises(asyncio.CancelledError):
        run_on_cluster(deployment.settings, run_cancelled_replay)
    assert run_replay(deployment).skipped_counts == {SkipReason.ALREADY_REPLAYED: 1}


def test_replay_log_removes_entries_of_deleted_dead_letters(deployment):
    async def load_fingerprints(cluster):
        replay_log = ReplayLog(cluster)
        await replay_log.load_fingerprints({})
        return replay_log.fingerprints

    def replay_new_dead_letter(tenant, dead_letter_count):
        deployment.send_events({"tenant": tenant, "text": "A text."})
        deployment.dead_letters.wait_for_records(dead_letter_count)
        put_taxonomies(deployment, tenant)
        assert run_replay(deployment).sent_counts.total() == 1

    deployment.start_worker()
    replay_new_dead_letter("acme", 1)
    delete_all_records(deployment, deployment.settings.dead_letter_topic)
    replay_new_dead_letter("beta", 2)
    assert len(run_on_cluster(deployment.settings, load_fingerprints)) == 1


def test_replay_log_with_newer_format_raises_error(deployment):
    log_topic = f"{deployment.settings.dead_letter_topic}-replayed"
    run_on_cluster(deployment.settings, lambda cluster: cluster.create_compacted_topic(log_topic))
    deployment.produce_record(log_topic, {"format": 2}, key="entry")
    deployment.flush()
    with pytest.raises(TopicstreamError, match="replay format 2"):
        run_replay(deployment)
