"""The Prometheus metrics at /metrics. No label value comes from a record, so input cannot add a series."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from topicstream.schemas.reasons import REASONS

_BUCKETS_SECONDS = (
    *(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5),
    *(1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 3600.0),
)
_BATCH_SIZE_BUCKETS = [2**exponent for exponent in range(13)]
_STAGES = ("decode", "compile", "score", "encode", "publish")


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.events = self._create_counter(
            "events", "Text events whose output Kafka has acknowledged.", outcome=("tagged", "dead_lettered")
        )
        self.dead_letters = self._create_counter("dead_letters", "Dead letters written.", reason=REASONS)
        self.taxonomy_updates = self._create_counter(
            "taxonomy_updates",
            "Taxonomy updates validated by this worker.",
            outcome=("accepted", "deleted", "rejected"),
        )
        self.publish_retries = self._create_counter("publish_retries", "Failed publish attempts.")
        self.lag = self._create_gauge(
            "lag_events", "Offsets from the oldest unacknowledged event to the end of the partition.", "partition"
        )
        self.deferred_events = self._create_gauge(
            "held_events", "Events deferred until their taxonomy or the model is ready."
        )
        self.tenants = self._create_gauge("tenants", "Tenants that have a taxonomy.")
        self.ready = self._create_gauge("ready", "1 if /readyz passes, otherwise 0.")
        self.live = self._create_gauge("live", "1 if /healthz passes, otherwise 0.")
        self.batch_size = Histogram(
            "topicstream_batch_size", "Events per model call.", buckets=_BATCH_SIZE_BUCKETS, registry=self.registry
        )
        stage_seconds = Histogram(
            "topicstream_stage_seconds",
            "Duration of one pipeline stage for one batch.",
            ["stage"],
            buckets=_BUCKETS_SECONDS,
            registry=self.registry,
        )
        self._stage_histograms = {stage: stage_seconds.labels(stage) for stage in _STAGES}
        self.latency = BulkHistogram(
            "topicstream_latency_seconds", "Time from an event's timestamp to the acknowledgement of its output."
        )
        self.registry.register(self.latency)

    def time_stage(self, stage: str) -> AbstractContextManager[object]:
        """Return a context manager that records its duration in the histogram of `stage`."""
        return self._stage_histograms[stage].time()

    def _create_counter(self, name: str, description: str, **label_values: Iterable[str]) -> Counter:
        """Register a counter with a series at 0 for each value in `label_values`.

        Prometheus cannot detect the first increase of a series that did not exist before.
        """
        counter = Counter(f"topicstream_{name}", description, list(label_values), registry=self.registry)
        for values in label_values.values():
            for value in values:
                counter.labels(value)
        return counter

    def _create_gauge(self, name: str, description: str, *label_names: str) -> Gauge:
        return Gauge(f"topicstream_{name}", description, label_names, registry=self.registry)


class BulkHistogram(Collector):
    """Observes a list of values per call. prometheus_client's Histogram locks and scans the buckets for each value."""

    def __init__(self, name: str, description: str) -> None:
        self._name = name
        self._description = description
        self._cumulative_counts = dict.fromkeys([*_BUCKETS_SECONDS, float("inf")], 0)
        self._sum = 0.0

    def observe_values(self, values: list[float]) -> None:
        values = sorted(values)
        self._cumulative_counts = {
            bound: count + bisect_right(values, bound) for bound, count in self._cumulative_counts.items()
        }
        self._sum += sum(values)

    def collect(self) -> Iterator[HistogramMetricFamily]:
        buckets = [(str(bound).replace("inf", "+Inf"), count) for bound, count in self._cumulative_counts.items()]
        yield HistogramMetricFamily(self._name, self._description, buckets, self._sum)
