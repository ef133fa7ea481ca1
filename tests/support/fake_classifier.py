"""A fake classifier with configurable latency and fault injection.

`python -m tests.support.fake_classifier` runs the real worker with it. To inject a fault, write `raise`, `raise once`,
`out of memory` or `hang` to the file that FAKE_CLASSIFIER_FAULT_FILE names.
"""

import os
import threading
import time
from functools import partialmethod
from pathlib import Path

from topicstream.schemas.events import Result, Topic
from topicstream.scorer.errors import ScoringError
from topicstream.stream.worker.process import serve_and_exit
from topicstream.stream.worker.settings import WorkerSettings

POISON_PREFIX = "poison"  # A text with this prefix raises ValueError.
OVERSIZED_PREFIX = "oversized"  # A text with this prefix takes OVERSIZED_SECONDS to classify.
OVERSIZED_SECONDS = 3
_OVERSIZED_COST = 30
_SECONDS_PER_MICRO_BATCH = 0.1


class FakeClassifier:
    """A classifier that returns the taxonomy's first label for every text.

    It sleeps for `event_seconds` per classified text, and for `label_seconds` per compiled label.
    """

    name = "fake@0"

    def __init__(self, event_seconds=0.0, label_seconds=0.0, fault_file=None):
        self._event_seconds = event_seconds
        self._label_seconds = label_seconds
        self._fault_file = fault_file and Path(fault_file)
        self._prepared_versions = set()

    def warm_up(self):
        pass

    def prepare(self, taxonomy):
        if taxonomy.version not in self._prepared_versions:
            time.sleep(self._label_seconds * len(taxonomy.labels))
            self._prepared_versions.add(taxonomy.version)

    def is_prepared(self, taxonomy):
        return taxonomy.version in self._prepared_versions

    def estimate_cost(self, text, taxonomy):
        return _OVERSIZED_COST if text.startswith(OVERSIZED_PREFIX) else self._event_seconds / _SECONDS_PER_MICRO_BATCH

    def classify_mixed(self, texts, taxonomies):
        self._trigger_faults(texts)
        oversized_count = sum(text.startswith(OVERSIZED_PREFIX) for text in texts)
        time.sleep(self._event_seconds * len(texts) + OVERSIZED_SECONDS * oversized_count)
        results = []
        for taxonomy in taxonomies:
            self.prepare(taxonomy)
            label = taxonomy.labels[0]
            results.append(Result([Topic(label.id, label.name, 1.0, [], 1.0)], taxonomy.version, self.name, []))
        return results

    def _trigger_faults(self, texts):
        # The messages contain the text, as a library's messages might, so that tests can assert that logs omit it.
        for text in texts:
            if text.startswith(POISON_PREFIX):
                raise ValueError(f"cannot tokenize {text}")
        fault = self._fault_file.read_text() if self._fault_file and self._fault_file.exists() else None
        if fault == "raise once":
            self._fault_file.unlink()
        if fault in ("raise", "raise once"):
            raise ValueError(f"cannot tokenize {texts[0]}")
        if fault == "out of memory":
            raise ScoringError("The model failed on a single text (OutOfMemoryError).")
        if fault == "hang":
            threading.Event().wait()


def _set_recovery_delay(delay_seconds):
    """Make every Faust app wait `delay_seconds` after a rebalance before it calls `perform_seek`."""
    import faust

    faust.App.__init__ = partialmethod(faust.App.__init__, stream_recovery_delay=delay_seconds)


if __name__ == "__main__":
    if recovery_delay := os.environ.get("FAKE_CLASSIFIER_RECOVERY_DELAY_SECONDS"):
        _set_recovery_delay(float(recovery_delay))
    classifier = FakeClassifier(
        float(os.environ.get("FAKE_CLASSIFIER_EVENT_SECONDS", 0)),
        float(os.environ.get("FAKE_CLASSIFIER_LABEL_SECONDS", 0)),
        os.environ.get("FAKE_CLASSIFIER_FAULT_FILE"),
    )
    serve_and_exit(WorkerSettings(), lambda model_name: classifier)
