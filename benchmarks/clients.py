"""Compares `send`, `tail` and `replay` with Kafka's console clients, on Apache Kafka.

    python -m benchmarks.clients [--events N]

Each time covers a whole process, including start-up. The console clients copy lines without validating them.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.commands import run_command
from tests.support.deployment import Deployment
from tests.support.kafka import Kafka, build_java_command


@contextmanager
def report_duration(title, event_count):
    start_time = time.perf_counter()
    yield
    seconds = time.perf_counter() - start_time
    print(f"{title:<24}{seconds:>8.2f} s{event_count / seconds:>12,.0f} events/s", flush=True)


def write_events(path, event_count):
    rng = random.Random(0)
    with path.open("w") as file:
        for index in range(event_count):
            print(json.dumps({"id": str(index), "tenant": "acme", "text": rng.randbytes(130).hex()}), file=file)


def wait_for_zero_lag(deployment):
    while deployment.get_lag():
        time.sleep(0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=300_000)
    event_count = parser.parse_args().events
    with tempfile.TemporaryDirectory() as directory_name, Kafka() as broker:
        directory = Path(directory_name)
        input_path, output_path = directory / "texts.jsonl", directory / "out"
        write_events(input_path, event_count)

        def run_console_client(class_name, topic, *options):
            command = build_java_command(
                f"org.apache.kafka.tools.{class_name}", "--bootstrap-server", broker.address, "--topic", topic
            )
            command.remove("-XX:TieredStopAtLevel=1")  # enable the optimizing JIT compiler, as Kafka's scripts do
            with input_path.open() as stdin, output_path.open("w") as stdout:
                subprocess.run([*command, *options], stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, check=True)

        def run_topicstream(deployment, *arguments):
            with output_path.open("w") as stdout:
                run_command(deployment.setting_values, *arguments, stdout=stdout)

        with Deployment(broker.address, directory).create_topics() as deployment:
            run_console_client(
                "ConsoleProducer", deployment.settings.text_topic
            )  # warms up the broker for both clients
            with report_duration("console producer", event_count):
                run_console_client("ConsoleProducer", deployment.settings.text_topic)

        with Deployment(broker.address, directory, unknown_tenant_grace=0).create_topics() as deployment:
            with report_duration("send", event_count):
                run_topicstream(deployment, "send", input_path)
            worker = deployment.start_worker()
            wait_for_zero_lag(deployment)
            run_command(deployment.setting_values, "taxonomy", "put", "acme", "-", input="Sports\n")
            worker.terminate()
            with report_duration("replay", event_count):
                run_topicstream(deployment, "replay")
            assert json.loads(output_path.read_text())["replayed"] == event_count
            with report_duration("replay, nothing to send", event_count):
                run_topicstream(deployment, "replay")

            worker = deployment.start_worker()
            wait_for_zero_lag(deployment)
            worker.terminate()
            with report_duration("tail", event_count):
                run_topicstream(deployment, "tail", "--no-follow")
            assert output_path.read_bytes().count(b"\n") == event_count
            options = "--from-beginning", "--max-messages", str(event_count)
            with report_duration("console consumer", event_count):
                run_console_client("consumer.ConsoleConsumer", deployment.settings.output_topic, *options)


if __name__ == "__main__":
    main()
