"""Delivery guarantees under injected worker, model and broker failures."""

import time

import pytest

from tests.support.deployment import Deployment
from tests.support.faults import FAULTS, run_faults
from tests.support.kafka import Kafka
from tests.support.waiting import wait_until

PRIVATE_TEXT = "private text"


def make_events(count, start_id=0):
    return [{"id": str(index), "tenant": "acme", "text": PRIVATE_TEXT} for index in range(start_id, start_id + count)]


def test_worker_under_every_fault_keeps_delivery_guarantees(java_tools, tmp_path):
    short_timeouts = {"session_timeout": 3, "unknown_tenant_grace": 0.2}
    report = run_faults(
        tmp_path, seed=7, event_count=9_000, fault_count=len(FAULTS), freeze_seconds=5, **short_timeouts
    )
    assert report["events"] >= 9_000
    assert report["dead_letters"] > 0
    assert not any(report["violations"].values()), report


def test_worker_join_and_sigterm_under_load_cause_no_duplicates(deployment):
    event_count = 3000
    # These events are deferred for the grace period, so later events of their partitions are acknowledged first.
    unknown_tenant_ids = range(250, event_count, 500)
    deployment.put_taxonomy("acme", ["Sports"])
    for index, event in enumerate(make_events(event_count)):
        overrides = {"tenant": "unknown"} if index in unknown_tenant_ids else {}
        deployment.produce_record(deployment.settings.text_topic, event | overrides, str(index))
    deployment.flush()
    first_worker = deployment.start_worker(FAKE_CLASSIFIER_EVENT_SECONDS=0.02)
    deployment.results.wait_for_records(1)
    second_worker = deployment.start_worker(FAKE_CLASSIFIER_EVENT_SECONDS=0.02)
    deployment.wait_until_assigned(first_worker, second_worker)
    first_worker.process.terminate()
    assert (second_worker.terminate(), first_worker.wait()) == (0, 0)
    output_count = len(deployment.results.read_all_records()) + len(deployment.dead_letters.read_all_records())
    assert 0 < deployment.get_lag() == event_count - output_count

    # This variable delays `perform_seek`, whose base implementation would rewind past already fetched events.
    deployment.start_worker(FAKE_CLASSIFIER_RECOVERY_DELAY_SECONDS=0.5)
    wait_until(lambda: deployment.get_lag() == 0)
    result_ids = sorted(int(record.id) for record in deployment.results.read_all_records())
    assert result_ids == [index for index in range(event_count) if index not in unknown_tenant_ids]
    assert len(deployment.dead_letters.read_all_records()) == len(unknown_tenant_ids)


@pytest.mark.parametrize("fault", ["raise", "out of memory", "hang"])
def test_worker_on_model_failure_exits_with_batch_uncommitted(deployment, fault):
    deployment.put_taxonomy("acme", ["Sports"])
    worker = deployment.start_worker(stall_timeout=1.5)
    deployment.send_events(*make_events(5))
    deployment.results.wait_for_records(5)
    assert not worker.get_problems("/healthz")

    worker.inject_fault(fault)
    deployment.send_events(*make_events(20, start_id=5))
    if fault == "hang":
        assert "model has not responded" in wait_until(lambda: worker.get_problems("/healthz"))
    assert worker.wait() == 1
    assert "The model" in worker.log.splitlines()[-1]
    assert PRIVATE_TEXT not in worker.log
    assert deployment.get_lag() == 20
    assert deployment.dead_letters.read_all_records() == []


def test_worker_with_unavailable_broker_waits_and_exits_on_sigterm(java_tools, tmp_path):
    broker = Kafka()
    with Deployment(broker.address, tmp_path) as deployment:
        worker, terminated_worker = deployment.start_worker(ready=False), deployment.start_worker(ready=False)
        worker.wait_until_logged(f"Waiting for Kafka at {broker.address}")
        assert "Waiting for Kafka" in worker.get_problems("/readyz")
        assert not worker.get_problems("/healthz")
        terminated_worker.wait_until_logged("Waiting for Kafka")
        assert terminated_worker.terminate() == 0

        with broker:
            worker.wait_until_ready()
            assert not worker.get_problems("/readyz")
            deployment.put_taxonomy("acme", ["Sports"])
            deployment.send_events(*make_events(1))
            assert deployment.results.wait_for_event("0").first_topic_id == "Sports"

            broker.suspend()
            time.sleep(0.2)
            assert worker.terminate() == 0
            broker.resume()


def test_worker_when_broker_rejects_all_outputs_exits_without_committing(deployment):
    output_topic = deployment.settings.output_topic
    # A compacted topic rejects records with no key.
    deployment.configure_topic(output_topic, {"cleanup.policy": "compact"})
    deployment.put_taxonomy("acme", ["Sports"])
    worker = deployment.start_worker()
    deployment.send_events(*make_events(3))
    assert worker.wait() == 1
    assert output_topic in worker.log.splitlines()[-1]
    assert deployment.get_lag() == 3
    assert deployment.dead_letters.read_all_records() == []
