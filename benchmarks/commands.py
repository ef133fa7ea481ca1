"""Times whole commands, including start-up: `python -m benchmarks.commands SHORT_TEXTS LONG_TEXTS LARGE_TAXONOMY`."""

import argparse
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import orjson

from benchmarks.texts import read_texts
from tests.support.commands import start_command
from tests.support.kafka import Kafka
from tests.support.settings import get_clean_environment, make_unique_settings, to_environment

LABELS_OPTION = "--labels=World,Sports,Business,Science"


def run_topicstream(*arguments, settings=None):
    command = [sys.executable, "-m", "topicstream", *map(str, arguments)]
    environment = get_clean_environment() | to_environment(settings or {})
    subprocess.run(command, check=True, capture_output=True, env=environment)


def time_command(title, *arguments, settings=None):
    start_time = time.perf_counter()
    run_topicstream(*arguments, settings=settings)
    print(f"| {title} | {time.perf_counter() - start_time:.1f} s |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("short_texts", "long_texts", "taxonomy"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:

        def write_input(source_path, row_count):
            path = Path(directory, f"{row_count}.jsonl")
            texts = islice(cycle(read_texts(source_path)), row_count)
            path.write_bytes(b"\n".join(orjson.dumps({"text": text}) for text in texts))
            return path

        run_topicstream("classify", write_input(options.short_texts, 1), LABELS_OPTION)  # fills the caches
        for row_count in (10, 20_000):
            input_path = write_input(options.short_texts, row_count)
            time_command(f"`classify`, {row_count:,} short texts", "classify", input_path, LABELS_OPTION)
        for row_count in (100, 1_000):
            input_path = write_input(options.long_texts, row_count)
            time_command(f"`classify`, {row_count:,} long texts", "classify", input_path, LABELS_OPTION)
        arguments = "classify", write_input(options.short_texts, 10), LABELS_OPTION, "--model=te-wiki"
        time_command("`classify --model te-wiki`, 10 short texts", *arguments)

        tuned_path, sample_path = Path(directory, "tuned.json"), write_input(options.short_texts, 2000)
        tune_arguments = "taxonomy", "tune", options.taxonomy, "--texts", sample_path, "--out", tuned_path
        time_command("`taxonomy tune`, 2,000 short texts", *tune_arguments)

        with Kafka() as broker:
            settings = make_unique_settings(broker.address) | {"http_port": 0}
            with start_command(settings, "worker") as worker:
                try:
                    # The first update is not timed, because it also waits for the worker to start.
                    run_topicstream("taxonomy", "put", "first", options.taxonomy, "--timeout=60", settings=settings)
                    time_command("`taxonomy put`", "taxonomy", "put", "second", options.taxonomy, settings=settings)
                    time_command("`taxonomy put`, tuned", "taxonomy", "put", "third", tuned_path, settings=settings)
                finally:
                    worker.terminate()


if __name__ == "__main__":
    main()
