"""Measures the CPU time, throughput, latency and memory of the stream layer on Apache Kafka.

    python -m benchmarks.stream TEXTS [--model M] [--device D] [--only SCENARIO ...]

The broker, the workers and this driver run on the same machine.
"""

import argparse
import json
import multiprocessing
import random
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path

import psutil
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from benchmarks.texts import read_texts
from tests.support.deployment import Deployment
from tests.support.kafka import Kafka
from tests.support.waiting import wait_until
from topicstream.cli.environment import configure_openmp
from topicstream.schemas import limits
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.model_names import DEFAULT_MODEL

LABELS = ["World", "Sports", "Business", "Science", "Health", "Travel", "Politics", "Music", "Food", "Education"]
MEASUREMENT_SECONDS = 10  # the target duration of each measurement that uses the real model
DISTINCT_KEY_COUNT = 100_000
TIMEOUT_SECONDS = 900


class StreamBenchmark:
    """Each `measure_*` method runs one scenario and returns its results by name."""

    def __init__(self, broker_address, directory, texts, model, device):
        self.broker_address = broker_address
        self.directory = directory
        self.texts = texts
        self.model = model
        self.device = device

    @cached_property
    def scorer_throughput(self):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            return executor.submit(measure_scorer_throughput, self.model, self.device, self.texts).result()

    def measure_cpu(self):
        """Measure the CPU seconds per 100,000 events with a no-op model, excluding start-up."""
        results = {}
        for layer, event_count in [("topicstream", 300_000), ("stock_faust", 30_000), ("tuned_faust", 50_000)]:
            with self.open_deployment() as deployment:
                self.produce_events(deployment, event_count)
                worker = deployment.start_worker(module="benchmarks.stream_idle", STREAM_LAYER=layer, ready=False)
                measured_count = event_count - wait_until(lambda: get_published_count(deployment))
                start_cpu_seconds, start_time = get_cpu_seconds(worker), time.monotonic()
                wait_until_published(deployment, event_count)
                cpu_seconds = get_cpu_seconds(worker) - start_cpu_seconds
                results[f"{layer}_cpu_seconds"] = cpu_seconds / measured_count * 100_000
                results[f"{layer}_events_a_second"] = measured_count / (time.monotonic() - start_time)
        for layer in ("stock_faust", "tuned_faust"):
            results[f"ratio_to_{layer}"] = results[f"{layer}_cpu_seconds"] / results["topicstream_cpu_seconds"]
        return results

    def measure_throughput(self):
        """Compare end-to-end events per second with `Classifier.classify` in a separate process."""
        event_count = int(self.scorer_throughput * MEASUREMENT_SECONDS)
        with self.open_deployment() as deployment:
            self.produce_events(deployment, event_count)
            start_time = time.time()
            deployment.start_worker(self.model)
            wait_until_published(deployment, event_count)
            timestamps = sorted(
                record.message.timestamp()[1] / 1000 for record in deployment.results.read_all_records()
            )
        throughput = sum(timestamp > timestamps[0] for timestamp in timestamps) / (timestamps[-1] - timestamps[0])
        return {
            "scorer_events_a_second": self.scorer_throughput,
            "kafka_events_a_second": throughput,
            "ratio": throughput / self.scorer_throughput,
            "start_to_first_result_seconds": timestamps[0] - start_time,
        }

    def measure_latency(self):
        """Measure produce-to-consume latency, with Poisson arrivals at half the scorer's throughput."""
        arrival_rate, rng = self.scorer_throughput / 2, random.Random(0)
        event_count = int(arrival_rate * 3 * MEASUREMENT_SECONDS)

        def send_events(deployment, producer):
            send_time = time.time()
            for text in islice(cycle(self.texts), event_count):
                send_time += rng.expovariate(arrival_rate)
                time.sleep(max(0, send_time - time.time()))
                event = {"tenant": "bench", "text": text, "metadata": time.time()}
                deployment.produce_record(deployment.settings.text_topic, event, producer=producer)

        with self.open_deployment() as deployment:
            deployment.start_worker(self.model)
            producer = deployment.create_producer(**{"linger.ms": 0, "socket.nagle.disable": True})
            deployment.send_events({"tenant": "bench", "text": "Warm up."}, producer=producer)
            deployment.results.wait_for_records(1)
            threading.Thread(target=send_events, args=(deployment, producer), daemon=True).start()
            latencies_ms: list[float] = []
            while len(latencies_ms) < event_count:
                message = deployment.results.consumer.poll(TIMEOUT_SECONDS)
                latencies_ms.append((time.time() - json.loads(message.value())["metadata"]) * 1000)
        # The first third is reported separately, because it includes the warm-up of the newly started broker.
        cold_percentiles = statistics.quantiles(latencies_ms[: event_count // 3], n=100)
        warm_percentiles = statistics.quantiles(latencies_ms[event_count // 3 :], n=100)
        return {
            "events_a_second": arrival_rate,
            "p50_ms": warm_percentiles[49],
            "p99_ms": warm_percentiles[98],
            "cold_p99_ms": cold_percentiles[98],
        }

    def measure_tenant_memory(self):
        """Measure memory after tagging one event for each of 1,000 tenants, with ten distinct labels per tenant."""
        with self.open_deployment() as deployment:
            produce_taxonomies(deployment, 1000)
            worker = deployment.start_worker(self.model)
            idle_memory_mb = get_memory_mb(worker)
            texts = islice(cycle(self.texts), 1000)
            deployment.send_events(*({"tenant": f"tenant-{index}", "text": text} for index, text in enumerate(texts)))
            wait_until_published(deployment, 1000)
            return {"before_any_event_mb": idle_memory_mb, "with_1000_tenants_mb": get_memory_mb(worker)}

    def measure_update_latency(self):
        """Measure the time until both of two workers use a taxonomy update, with a backlog of 100,000 events."""
        with self.open_deployment() as deployment:
            workers = [deployment.start_worker(self.model, ready=False) for _ in range(2)]
            deployment.wait_until_assigned(*workers)
            assignment = {partition: worker for worker in workers for partition in worker.get_partitions()}
            event_count = 100_000 + int(self.scorer_throughput * MEASUREMENT_SECONDS)
            for index, text in enumerate(islice(cycle(self.texts), event_count)):
                event = {"tenant": "bench", "text": text}
                deployment.produce_record(deployment.settings.text_topic, event, partition=index % len(assignment))
            deployment.flush()
            latencies_seconds = []
            for attempt in range(5):
                taxonomy = Taxonomy(labels=[*LABELS, f"Topic {attempt}"])
                deployment.results.read_all_records()
                start_time, stale_workers = time.monotonic(), set(workers)
                deployment.put_taxonomy("bench", taxonomy.to_json())
                while stale_workers:
                    for record in deployment.results.poll():
                        if record.json["taxonomy_version"] == taxonomy.version:
                            stale_workers.discard(assignment[record.partition])
                latencies_seconds.append(time.monotonic() - start_time)
            return {
                "median_seconds": statistics.median(latencies_seconds),
                "worst_seconds": max(latencies_seconds),
                "lag": deployment.get_lag(),
            }

    def measure_cold_start(self):
        """Measure the first event's latency with MAX_LABELS labels, and another tenant's latency during that time."""
        words = sorted({word for text in self.texts for word in text.lower().split() if word.isalpha()})
        rng = random.Random(0)
        labels = [{"id": str(index), "name": " ".join(rng.sample(words, 2))} for index in range(limits.MAX_LABELS)]
        with self.open_deployment() as deployment:
            deployment.put_taxonomy("large", labels)
            worker = deployment.start_worker(self.model)
            start_time, other_latencies_seconds = time.monotonic(), []
            deployment.send_events({"id": "cold", "tenant": "large", "text": self.texts[0]})
            while not any(record.id == "cold" for record in deployment.results.records):
                send_time = time.monotonic()
                deployment.send_events({"id": str(send_time), "tenant": "bench", "text": self.texts[1]})
                deployment.results.wait_for_event(str(send_time))
                other_latencies_seconds.append(time.monotonic() - send_time)
                time.sleep(0.25)
            return {
                "labels": len(labels),
                "seconds": time.monotonic() - start_time,
                "other_tenant_median_seconds": statistics.median(other_latencies_seconds),
                "other_tenant_worst_seconds": max(other_latencies_seconds),
                "memory_mb": get_memory_mb(worker),
            }

    def measure_large_table(self):
        """Measure a no-op worker's start-up time and memory, with 0 and 10,000 tenants in the table."""
        with self.open_deployment() as deployment:
            results = {}
            for tenant_count in (0, 10_000):
                produce_taxonomies(deployment, tenant_count)
                assert start_no_op_worker(deployment).terminate() == 0  # this worker validates the updates
                start_time = time.monotonic()
                worker = start_no_op_worker(deployment)
                results[f"start_with_{tenant_count}_seconds"] = time.monotonic() - start_time
                deployment.send_events(
                    *({"tenant": f"tenant-{index}", "text": "Some text."} for index in range(tenant_count))
                )
                wait_until_published(deployment, tenant_count)
                results[f"after_using_{tenant_count}_mb"] = get_memory_mb(worker)
                assert worker.terminate() == 0
            return results

    def measure_backlog_memory(self):
        """Measure a no-op worker's peak memory during the first and last tenth of a backlog of a million events."""
        with self.open_deployment() as deployment:
            self.produce_events(deployment, 1_000_000)
            worker = start_no_op_worker(deployment)
            peaks_mb = [0.0] * 10
            while (published_count := get_published_count(deployment)) < 1_000_000:
                decile = published_count // 100_000
                peaks_mb[decile] = max(peaks_mb[decile], get_memory_mb(worker))
                time.sleep(0.1)
            return {"first_tenth_mb": peaks_mb[0], "last_tenth_mb": peaks_mb[-1], "peak_mb": max(peaks_mb)}

    @contextmanager
    def open_deployment(self):
        deployment = Deployment(self.broker_address, self.directory, log_level="info", device=self.device)
        with deployment.create_topics():
            deployment.put_taxonomy("bench", LABELS)
            yield deployment

    def produce_events(self, deployment, event_count):
        for index, text in enumerate(islice(cycle(self.texts), event_count)):
            event = {"id": str(index), "tenant": "bench", "text": text}
            deployment.produce_record(deployment.settings.text_topic, event, f"user-{index % DISTINCT_KEY_COUNT}")
        deployment.flush()


SCENARIOS = {
    "cpu": StreamBenchmark.measure_cpu,
    "throughput": StreamBenchmark.measure_throughput,
    "latency": StreamBenchmark.measure_latency,
    "tenants": StreamBenchmark.measure_tenant_memory,
    "update": StreamBenchmark.measure_update_latency,
    "cold_start": StreamBenchmark.measure_cold_start,
    "many_tenants": StreamBenchmark.measure_large_table,
    "backlog": StreamBenchmark.measure_backlog_memory,
}


def run_scenarios(texts_path, model=DEFAULT_MODEL, device="auto", scenario_names=tuple(SCENARIOS)):
    """Run the scenarios in `scenario_names` on one broker, and return their results by name."""
    texts = read_texts(texts_path)[:20_000]
    model = Path(model).resolve() if Path(model).is_dir() else model
    with Kafka() as broker, tempfile.TemporaryDirectory() as directory:
        benchmark = StreamBenchmark(broker.address, Path(directory), texts, model, device)
        results = {}
        for name in scenario_names:
            start_time = time.monotonic()
            results[name] = {key: round(value, 2) for key, value in SCENARIOS[name](benchmark).items()}
            print(f"{name} ({time.monotonic() - start_time:.0f} s): {results[name]}", file=sys.stderr)
    return results


def measure_scorer_throughput(model, device, texts):
    """Return the texts per second of `Classifier.classify`, without Kafka."""
    configure_openmp()  # as the worker does, before torch is imported
    from topicstream.scorer.classifier import Classifier

    classifier, taxonomy = Classifier(model, device), Taxonomy(labels=LABELS)
    classifier.classify(texts[:32], taxonomy)
    text_count = 16
    while True:
        start_time = time.perf_counter()
        classifier.classify(list(islice(cycle(texts), text_count)), taxonomy)
        seconds = time.perf_counter() - start_time
        if seconds > MEASUREMENT_SECONDS / 2:
            return text_count / seconds
        text_count = int(text_count * min(8, MEASUREMENT_SECONDS / seconds))


def start_no_op_worker(deployment):
    return deployment.start_worker(module="benchmarks.stream_idle", STREAM_LAYER="topicstream")


def produce_taxonomies(deployment, tenant_count):
    for index in range(tenant_count):
        taxonomy = {"labels": [f"{label} {index}" for label in LABELS]}
        deployment.produce_record(deployment.settings.updates_topic, taxonomy, f"tenant-{index}")
    deployment.flush()


def get_published_count(deployment):
    topic, partition_count = deployment.settings.output_topic, deployment.settings.partitions
    requests = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in range(partition_count)}
    return sum(future.result().offset for future in deployment.admin.list_offsets(requests).values())


def wait_until_published(deployment, event_count):
    def is_published():
        time.sleep(0.08)  # limits the load that polling puts on the broker
        return get_published_count(deployment) >= event_count

    wait_until(is_published, f"{event_count} results", TIMEOUT_SECONDS)


def get_cpu_seconds(worker):
    cpu_times = psutil.Process(worker.process.pid).cpu_times()
    return cpu_times.user + cpu_times.system


def get_memory_mb(worker):
    return psutil.Process(worker.process.pid).memory_info().rss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    options = parser.parse_args()
    print(json.dumps(run_scenarios(options.texts, options.model, options.device, options.only), indent=2))


if __name__ == "__main__":
    main()
