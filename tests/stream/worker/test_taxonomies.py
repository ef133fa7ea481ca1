"""Propagation of taxonomy updates from the updates topic to running workers."""

import time
import uuid
from types import SimpleNamespace

from confluent_kafka import Consumer

from tests.support.deployment import run_on_cluster
from tests.support.topic_recorder import TopicRecorder
from tests.support.waiting import wait_until
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.kafka.dead_letters import DeadLetter

LARGE_TAXONOMY_LABELS = [f"label {index}" for index in range(10_000)]


def send_event(deployment, tenant, **options):
    """Send one text event for `tenant`, and return its id."""
    event_id = uuid.uuid4().hex
    deployment.send_events({"id": event_id, "tenant": tenant, "text": "Sample text"}, **options)
    return event_id


def tag_on_all_partitions(deployment, tenant):
    """Send one event for `tenant` to each partition, which reaches every worker, and return the set of outcomes.

    An outcome is the first topic's id, or "unknown_tenant" for a dead letter with that reason.
    """
    partitions = range(deployment.settings.partitions)
    event_ids = {send_event(deployment, tenant, partition=partition) for partition in partitions}

    def poll_outcomes():
        deployment.results.poll()
        deployment.dead_letters.poll()
        outcomes = [record.first_topic_id for record in deployment.results.records if record.id in event_ids]
        outcomes += [
            dead_letter.reason
            for dead_letter in deployment.dead_letters.records
            if dead_letter.reason == "unknown_tenant" and dead_letter.id in event_ids
        ]
        return set(outcomes) if len(outcomes) == len(event_ids) else None

    return wait_until(poll_outcomes)


def read_table_records(deployment):
    recorder = TopicRecorder(deployment.client_config, deployment.settings.table_topic, 1)
    records = recorder.read_all_records()
    recorder.close()
    return records


def test_taxonomy_update_and_deletion_reach_both_workers(deployment):
    workers = [deployment.start_worker(ready=False), deployment.start_worker(ready=False)]
    deployment.wait_until_assigned(*workers)
    deployment.put_taxonomy("acme", ["Sports"])
    assert tag_on_all_partitions(deployment, "acme") == {"Sports"}
    deployment.put_taxonomy("acme", ["Finance"])
    wait_until(lambda: tag_on_all_partitions(deployment, "acme") == {"Finance"})
    deployment.put_taxonomy("acme", None)
    wait_until(lambda: tag_on_all_partitions(deployment, "acme") == {"unknown_tenant"})
    wait_until(lambda: all(worker.get_metric("events_total", outcome="dead_lettered") for worker in workers))
    assert all(worker.get_metric("events_total", outcome="tagged") for worker in workers)
    assert sum(worker.get_metric("taxonomy_updates_total", outcome="deleted") for worker in workers) == 1


def test_event_before_first_taxonomy_is_deferred_and_keeps_key_order(deployment):
    worker = deployment.start_worker(unknown_tenant_grace=60)
    deployment.put_taxonomy("globex", ["Weather"])
    early_id = send_event(deployment, "acme", key="a", partition=0)
    same_key_id = send_event(deployment, "globex", key="a", partition=0)
    assert deployment.results.wait_for_event(send_event(deployment, "globex", key="b", partition=0))
    assert worker.get_metric("held_events") == 2
    wait_until(lambda: worker.get_metric("lag_events") == 3)
    assert deployment.get_lag() == 3

    deployment.put_taxonomy("acme", ["Sports"])
    late_id = send_event(deployment, "acme", key="a", partition=0)
    results = [deployment.results.wait_for_event(event_id) for event_id in (early_id, same_key_id, late_id)]
    assert [result.first_topic_id for result in results] == ["Sports", "Weather", "Sports"]
    assert results[0].offset < results[1].offset < results[2].offset


def test_event_past_grace_period_waits_for_unvalidated_update(deployment):
    # An idle member of the validator group simulates a crashed worker whose session has not yet expired.
    config = {
        "group.id": deployment.settings.validator_group_id,
        "group.instance.id": "a",
        "enable.auto.commit": False,
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 200,
    }
    idle_consumer = Consumer(deployment.client_config | config)
    idle_consumer.subscribe([deployment.settings.updates_topic])
    wait_until(lambda: idle_consumer.poll(0.05) or idle_consumer.assignment())
    worker = deployment.start_worker(unknown_tenant_grace=0)
    wait_until(lambda: idle_consumer.poll(0.05) or idle_consumer.assignment())

    deployment.put_taxonomy("acme", ["Sports"])
    event_id = send_event(deployment, "acme", timestamp=1)
    wait_until(lambda: worker.get_metric("held_events"))
    assert worker.get_metric("tenants") == 0
    idle_consumer.close()
    assert deployment.results.wait_for_event(event_id).first_topic_id == "Sports"


def test_taxonomy_update_applies_before_queued_events(deployment):
    deployment.put_taxonomy("acme", ["Old"])
    deployment.send_events(*[{"tenant": "acme", "text": "Sample text"}] * 20_000)
    deployment.start_worker(FAKE_CLASSIFIER_EVENT_SECONDS=0.01)
    assert deployment.results.wait_for_records(1)[0].first_topic_id == "Old"
    deployment.put_taxonomy("acme", ["New"])
    wait_until(lambda: any(record.first_topic_id == "New" for record in deployment.results.poll()))
    assert deployment.get_lag() > 15_000


def test_large_taxonomy_compile_blocks_neither_previous_version_nor_other_tenants(deployment):
    deployment.put_taxonomy("acme", ["Old"])
    deployment.put_taxonomy("globex", ["Weather"])
    worker = deployment.start_worker(FAKE_CLASSIFIER_LABEL_SECONDS=0.0004)
    assert tag_on_all_partitions(deployment, "acme") == {"Old"}
    deployment.put_taxonomy("acme", LARGE_TAXONOMY_LABELS)
    deployment.put_taxonomy("initech", LARGE_TAXONOMY_LABELS)
    wait_until(lambda: worker.get_metric("tenants") == 3)
    deferred_id = send_event(deployment, "initech", partition=0)

    assert tag_on_all_partitions(deployment, "acme") == {"Old"}
    deployment.put_taxonomy("globex", LARGE_TAXONOMY_LABELS[100:600])
    wait_until(lambda: tag_on_all_partitions(deployment, "globex") == {"label 100"})
    assert deferred_id not in [record.id for record in deployment.results.read_all_records()]

    assert deployment.results.wait_for_event(deferred_id).first_topic_id == "label 0"
    assert tag_on_all_partitions(deployment, "acme") == {"label 0"}


def test_last_valid_taxonomy_persists_after_rejected_updates_compaction_and_restart(deployment):
    deployment.configure_topic(
        deployment.settings.table_topic, {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.0"}
    )
    worker = deployment.start_worker()
    deployment.put_taxonomy("acme", ["First"])
    deployment.put_taxonomy("acme", ["Valid"])
    invalid_updates_by_message = {
        "labels[1].parent": ("acme", {"labels": ["A", {"name": "B", "parent": "missing"}]}),
        "treshold": ("acme", {"labels": ["A"], "treshold": 0.1}),
        "not JSON": ("acme", b'{"labels": ['),
        "20,000": ("acme", {"labels": list(map(str, range(20_001)))}),
        "key must be its tenant": (None, {"labels": ["A"]}),
        "as UTF-8": (b"\xff", None),
    }
    for tenant, update in invalid_updates_by_message.values():
        deployment.put_taxonomy(tenant, update)
    dead_letters = deployment.dead_letters.wait_for_records(len(invalid_updates_by_message))
    dead_letters = sorted(dead_letters, key=lambda dead_letter: int(dead_letter.headers["error.offset"]))
    for expected_message, dead_letter in zip(invalid_updates_by_message, dead_letters, strict=True):
        assert expected_message in dead_letter.headers["error.message"].decode()
        assert dead_letter.headers["error.topic"].decode() == deployment.settings.updates_topic

    def roll_segment_and_check_compaction():
        deployment.put_taxonomy("filler", ["Filler"])  # Kafka does not compact the active segment
        time.sleep(0.2)
        return [record.message.key() for record in read_table_records(deployment)].count(b"acme") == 1

    wait_until(roll_segment_and_check_compaction)
    assert worker.terminate() == 0
    deployment.start_worker()
    assert tag_on_all_partitions(deployment, "acme") == {"Valid"}


def test_table_record_if_stale_or_malformed_is_repaired_and_if_newer_format_stops_worker(deployment):
    table_topic = deployment.settings.table_topic
    worker = deployment.start_worker()
    deployment.put_taxonomy("acme", ["Old"])
    deployment.put_taxonomy("acme", ["New"])
    wait_until(lambda: len(read_table_records(deployment)) == 2)
    stale_message, current_message = (record.message for record in read_table_records(deployment))
    for record_count, value, headers in [(4, stale_message.value(), stale_message.headers()), (6, b"malformed", [])]:
        deployment.produce_record(table_topic, value, "acme", headers=headers)
        deployment.flush()
        assert tag_on_all_partitions(deployment, "acme") == {"New"}
        wait_until(lambda expected=record_count: len(read_table_records(deployment)) == expected)
        assert read_table_records(deployment)[-1].message.value() == current_message.value()

    deployment.produce_record(table_topic, b"?", "acme", headers=[("table.format", b"2")])
    deployment.flush()
    assert worker.wait() == 1
    assert "table format 2; this release reads 1" in worker.log


def test_worker_with_10000_tenants_loads_all_before_first_event(deployment):
    for index in range(10_000):
        deployment.produce_record(deployment.settings.updates_topic, {"labels": [f"topic {index}"]}, f"tenant-{index}")
    event_id = send_event(deployment, "tenant-9999", timestamp=1)
    worker = deployment.start_worker(log_level="info")
    assert worker.get_metric("tenants") == 10_000
    assert deployment.results.wait_for_event(event_id).first_topic_id == "topic 9999"
    table = run_on_cluster(deployment.settings, lambda cluster: cluster.read_table())
    assert table["tenant-5"].parse_taxonomy() == Taxonomy(labels=["topic 5"])


def test_taxonomy_over_default_kafka_message_limit_is_applied(deployment):
    labels = [{"name": name, "description": "words " * 500} for name in LARGE_TAXONOMY_LABELS]  # 30 MB
    deployment.put_taxonomy("acme", labels)
    deployment.start_worker()
    assert tag_on_all_partitions(deployment, "acme") == {"label 0"}


def test_events_for_100000_unknown_tenants_keep_metric_series_and_log_lines_bounded(deployment):
    event_count = 100_000
    worker = deployment.start_worker()
    wait_until(worker.get_partitions)
    initial_series_count, initial_line_count = len(worker.get_samples()), len(worker.log.splitlines())
    deployment.send_events(*({"tenant": f"unknown-{index}", "text": "Sample text"} for index in range(event_count)))
    wait_until(lambda: deployment.get_lag() == 0)
    assert worker.get_metric("dead_letters_total", reason="unknown_tenant") == event_count
    assert len(deployment.dead_letters.read_all_records()) == event_count
    assert len(worker.get_samples()) - initial_series_count < deployment.settings.partitions
    assert len(worker.log.splitlines()) - initial_line_count < 20


def test_record_replayed_twice_keeps_original_ids(deployment):
    deployment.start_worker(unknown_tenant_grace=0)
    deployment.send_events({"tenant": "acme", "text": "Sample text"}, partition=2, timestamp=1234)
    for attempt in (1, 2):
        message = deployment.dead_letters.wait_for_records(attempt)[-1].message
        record = SimpleNamespace(topic="", partition=0, offset=0, headers=message.headers())
        if attempt == 2:
            deployment.put_taxonomy("acme", ["Sports"])
        deployment.send_events(
            message.value(), partition=3, headers=DeadLetter.from_record(record).build_replay_headers()
        )
    [result] = deployment.results.wait_for_records(1)
    assert result.id == f"{deployment.settings.text_topic}:2:0"
    assert result.headers["ce_id"].decode() == f"{result.id}:1234"
