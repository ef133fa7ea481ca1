"""Injects faults into workers and their broker under load, then verifies the outcome of every input event.

`python -m tests.support.faults` runs the long test. tests/stream/worker/test_faults.py runs a short one.
"""

import argparse
import json
import math
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.support.deployment import Deployment
from tests.support.kafka import Kafka
from tests.support.waiting import wait_until

# Each entry is the name of a _FaultInjector method.
FAULTS = [
    "kill_worker",
    "terminate_worker",
    "replace_worker",
    "restart_broker",
    "suspend_broker",
    "send_oversized_events",
    "inject_model_exception",
    "inject_out_of_memory",
    "inject_model_hang",
]
_TENANTS = ["acme", "globex", "initech"]
_KEY_COUNT = 200
_MAX_OUTPUT_BYTES = 50_000
_SCORING_SECONDS_PER_FAULT = 6
_COMMIT_TIMEOUT_SECONDS = 300


class _FaultInjector:
    """A load generator that injects faults into `broker` and `deployment`, and tracks each event's expected outcome."""

    def __init__(self, broker, deployment, seed, events_per_fault, freeze_seconds):
        self._broker = broker
        self._deployment = deployment
        self._rng = random.Random(seed)
        self._events_per_fault = events_per_fault
        self._freeze_seconds = freeze_seconds
        self._workers = []
        self._expected_reasons = []  # Indexed by sequence number: the dead letter reason, or None for a valid event.
        self._sigterm_seconds = []
        self._takeover_seconds = []
        deployment.configure_topic(deployment.settings.output_topic, {"max.message.bytes": str(_MAX_OUTPUT_BYTES)})
        for tenant in _TENANTS:
            deployment.put_taxonomy(tenant, [f"{tenant} news"])

    def inject_fault(self, fault):
        """Wait until two workers have their partitions and are scoring, then call the method named `fault`."""
        while len(self._workers) < 2:
            self._add_worker()
        self._deployment.wait_until_assigned(*self._workers)
        self._rng.shuffle(self._workers)
        initial_event_count = self._workers[0].get_metric("events_total")
        self._send_events(self._events_per_fault)
        wait_until(
            lambda: self._workers[0].get_metric("events_total") > initial_event_count, "the worker to process an event"
        )
        time.sleep(self._rng.uniform(0, 0.3))
        getattr(self, fault)()
        for worker in self._workers:
            assert worker.is_alive, f"A worker exited after {fault}:\n{worker.log}"

    def kill_worker(self):
        start_time = time.monotonic()
        self._workers.pop(0).kill()
        self._deployment.wait_until_assigned(*self._workers)
        self._takeover_seconds.append(time.monotonic() - start_time)

    def terminate_worker(self):
        start_time = time.monotonic()
        assert self._workers.pop(0).terminate() == 0
        self._sigterm_seconds.append(time.monotonic() - start_time)

    def replace_worker(self):
        self._add_worker()
        self.terminate_worker()

    def restart_broker(self):
        self._rng.choice([self._broker.stop, self._broker.kill])()
        self._broker.start()
        self._wait_until_ready()

    def suspend_broker(self):
        self._broker.suspend()
        try:
            time.sleep(self._freeze_seconds)
            for worker in self._workers:
                wait_until(lambda worker=worker: "Kafka" in worker.get_problems("/readyz"), "/readyz to fail")
                assert not worker.get_problems("/healthz")
        finally:
            self._broker.resume()
        self._wait_until_ready()

    def send_oversized_events(self):
        """Send events whose topic events exceed the output topic's max.message.bytes, between other events."""
        for _ in range(5):
            self._send_events(1, oversized=True)
            self._send_events(5)

    def inject_model_exception(self):
        self._inject_model_fault("raise")

    def inject_out_of_memory(self):
        self._inject_model_fault("out of memory")

    def inject_model_hang(self):
        self._inject_model_fault("hang")

    def build_report(self):
        """Wait until every offset is committed, then compare the topic events and dead letters with the input."""
        wait_until(
            lambda: self._deployment.get_lag() == 0,
            "every offset to be committed",
            timeout_seconds=_COMMIT_TIMEOUT_SECONDS,
        )
        outcomes_by_sequence = defaultdict(list)
        ids_by_sequence = defaultdict(set)
        sequences_by_key = defaultdict(dict)  # Each inner dict is an ordered set.
        for record in self._deployment.results.read_all_records():
            sequence = record.json["metadata"]["sequence"]
            has_expected_topic = record.first_topic_id == f"{record.json['tenant']} news"
            outcomes_by_sequence[sequence].append(None if has_expected_topic else "another tenant's topic")
            ids_by_sequence[sequence].add((record.headers["ce_id"], record.id))
            sequences_by_key[record.message.key()].setdefault(sequence)
        for record in self._deployment.dead_letters.read_all_records():
            outcomes_by_sequence[record.json["metadata"]["sequence"]].append(record.reason)
        ce_id_counts = Counter(ce_id for ids in ids_by_sequence.values() for ce_id, _ in ids)
        return {
            "events": len(self._expected_reasons),
            "dead_letters": sum(map(bool, self._expected_reasons)),
            "duplicates": sum(len(outcomes) - 1 for outcomes in outcomes_by_sequence.values()),
            "slowest_sigterm_seconds": round(max(self._sigterm_seconds, default=0), 1),
            "slowest_takeover_seconds": round(max(self._takeover_seconds, default=0), 1),
            "violations": {
                "lost": len(self._expected_reasons) - len(outcomes_by_sequence),
                "wrong_outcome": sum(
                    set(outcomes) != {self._expected_reasons[sequence]}
                    for sequence, outcomes in outcomes_by_sequence.items()
                ),
                "keys_out_of_order": sum(
                    list(sequences) != sorted(sequences) for sequences in sequences_by_key.values()
                ),
                "duplicates_with_different_id": sum(len(ids) > 1 for ids in ids_by_sequence.values()),
                "shared_ce_ids": sum(count > 1 for count in ce_id_counts.values()),
            },
        }

    def _send_events(self, event_count, oversized=False):
        for _ in range(event_count):
            sequence = len(self._expected_reasons)
            tenant = self._rng.choice(_TENANTS)
            event = {"tenant": tenant, "text": f"Event {sequence}", "metadata": {"sequence": sequence}}
            [reason] = self._rng.choices([None, "empty_text", "unknown_tenant"], [98, 1.5, 0.5])
            if oversized:
                reason = "output_too_large"
                event["metadata"]["padding"] = "x" * _MAX_OUTPUT_BYTES
            event |= {"empty_text": {"text": " "}, "unknown_tenant": {"tenant": "unknown"}}.get(reason, {})
            self._expected_reasons.append(reason)
            key = f"key-{self._rng.randrange(_KEY_COUNT)}"
            self._deployment.produce_record(self._deployment.settings.text_topic, event, key)
        self._deployment.flush()

    def _add_worker(self):
        seconds_per_event = _SCORING_SECONDS_PER_FAULT / self._events_per_fault
        self._workers.append(self._deployment.start_worker(FAKE_CLASSIFIER_EVENT_SECONDS=seconds_per_event))

    def _inject_model_fault(self, fault):
        worker = self._workers.pop(0)
        worker.inject_fault(fault)
        self._send_events(50)  # The fault occurs during scoring, and the worker's queue may be empty.
        assert worker.wait() == 1

    def _wait_until_ready(self):
        wait_until(
            lambda: not any(worker.get_problems("/readyz") for worker in self._workers), "every worker to be ready"
        )


def run_faults(log_directory, *, seed, event_count, fault_count, freeze_seconds, **settings):
    """Inject `fault_count` faults among at least `event_count` events, and return the report.

    The faults cycle through FAULTS, and `seed` shuffles their order.
    """
    schedule = [FAULTS[index % len(FAULTS)] for index in range(fault_count)]
    random.Random(seed).shuffle(schedule)
    with (
        Kafka() as broker,
        Deployment(broker.address, log_directory, stall_timeout=2, **settings).create_topics() as deployment,
    ):
        injector = _FaultInjector(broker, deployment, seed, math.ceil(event_count / fault_count), freeze_seconds)
        for index, fault in enumerate(schedule):
            print(f"Fault {index + 1} of {len(schedule)}: {fault}", file=sys.stderr, flush=True)
            injector.inject_fault(fault)
        return {"seed": seed, "faults": dict(Counter(schedule))} | injector.build_report()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", dest="event_count", type=int, default=100_000)
    parser.add_argument("--faults", dest="fault_count", type=int, default=30)
    parser.add_argument("--freeze-seconds", type=float, default=30)
    options = vars(parser.parse_args())
    log_directory = Path(tempfile.mkdtemp(prefix="topicstream-faults-"))
    print(f"Writing worker logs to {log_directory}", file=sys.stderr)
    report = run_faults(log_directory, partitions=12, **options)
    print(json.dumps(report, indent=2))
    sys.exit(any(report["violations"].values()))


if __name__ == "__main__":
    main()
