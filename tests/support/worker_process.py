"""Runs a worker in a subprocess, and inspects it through its log and its HTTP server."""

import json
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.settings import get_clean_environment
from tests.support.waiting import DEFAULT_TIMEOUT_SECONDS, wait_until

ROOT = Path(__file__).parents[2]
_HTTP_TIMEOUT_SECONDS = 30

# Like `urlopen`, but ignores the proxy environment variables.
open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class WorkerProcess:
    """The process `python -m *command`, with `extra_environment` added to its environment.

    Its log and its fault file are `path_stem` with the suffixes .log and .fault.
    """

    def __init__(self, command, extra_environment, path_stem):
        self._log_path = path_stem.with_suffix(".log")
        self.fault_file = path_stem.with_suffix(".fault")
        environment = (
            get_clean_environment()
            | extra_environment
            | {"FAKE_CLASSIFIER_FAULT_FILE": str(self.fault_file), "PYTHONPATH": str(ROOT)}
        )
        with self._log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", *command],
                env=environment,
                cwd=path_stem.parent,
                stdout=log_file,
                stderr=log_file,
            )

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def is_alive(self):
        return self.process.poll() is None

    @property
    def url(self):
        """The base URL of the worker's HTTP server. Reading it blocks until the worker has logged the URL."""
        return self.wait_until_logged(r"listening on (http://[\d.:]+)")[1]

    def wait_until_logged(self, pattern):
        """Wait until the log matches the regular expression `pattern`, and return the match. Fail on an early exit."""

        def search_log():
            was_alive = self.is_alive  # Read before the log, so that a line written just before the exit is not missed.
            match = re.search(pattern, self.log)
            assert match or was_alive, f"The worker exited before logging {pattern!r}:\n{self.log}"
            return match

        return wait_until(search_log, f"{pattern!r} in {self._log_path}")

    def wait_until_ready(self):
        self.wait_until_logged("Ready: ")
        return self

    def fetch_path(self, path):
        """Send a GET request for `path`, and return the status code and the body text."""
        try:
            with open_url(self.url + path, timeout=_HTTP_TIMEOUT_SECONDS) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError as error:
            raise AssertionError(f"GET {path} failed ({error}). Worker log:\n{self.log}") from None

    def get_problems(self, path):
        """Return the problems that the probe at `path` reports, joined by spaces."""
        status, body = self.fetch_path(path)
        problems = " ".join(json.loads(body)["problems"])
        assert status == (503 if problems else 200)
        return problems

    def get_samples(self):
        _, metrics_text = self.fetch_path("/metrics")
        return [sample for family in text_string_to_metric_families(metrics_text) for sample in family.samples]

    def get_metric(self, name, **labels):
        """Return the sum of the samples of `topicstream_{name}` whose labels include `labels`."""
        return sum(
            sample.value
            for sample in self.get_samples()
            if sample.name == f"topicstream_{name}" and labels.items() <= sample.labels.items()
        )

    def get_partitions(self):
        """Return the partitions assigned to the worker, according to its lag metric."""
        return [
            int(sample.labels["partition"]) for sample in self.get_samples() if sample.name == "topicstream_lag_events"
        ]

    def inject_fault(self, fault):
        """Atomically write `fault` to the file that the worker's FakeClassifier reads before each batch."""
        temporary_path = self.fault_file.with_suffix(".tmp")
        temporary_path.write_text(fault)
        temporary_path.rename(self.fault_file)

    def terminate(self):
        """Send SIGTERM, wait for the process to exit, and return its exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.wait()

    def wait(self):
        return self.process.wait(DEFAULT_TIMEOUT_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()
