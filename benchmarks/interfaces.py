"""Measures the overhead of `classify` and HTTP over the Python API, with one loaded model for all three.

    python -m benchmarks.interfaces TEXTS [--model M] [--device D] [--rows N]

The HTTP clients run in this process and open a connection per request, so the HTTP throughput is a lower bound.
"""

import argparse
import csv
import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

from benchmarks.texts import read_texts
from tests.support.http_server import HttpServerFixture
from topicstream.cli import app
from topicstream.cli.environment import configure_openmp
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.model_names import DEFAULT_MODEL

LABELS = ["World", "Sports", "Business", "Science"]
TAXONOMY = Taxonomy(labels=LABELS)


def measure_seconds(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def write_inputs(directory, texts):
    (directory / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    with (directory / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])


def run_classify_command(classifier, directory, suffix):
    input_path, output_path = f"{directory}/in.{suffix}", f"{directory}/out.{suffix}"
    with patch("topicstream.scorer.classifier.Classifier", lambda *_: classifier):  # excludes model loading
        app(["classify", input_path, "--labels", ",".join(LABELS), "--out", output_path], standalone_mode=False)


def post_texts(server, texts):
    status, body = server.send_request("/v1/classify", {"texts": texts, "tenant": "bench"})
    assert status == 200, body


def post_batches(server, texts, batch_size, client_count):
    with ThreadPoolExecutor(client_count) as executor:
        start_indices = range(0, len(texts), batch_size)
        list(executor.map(lambda start: post_texts(server, texts[start : start + batch_size]), start_indices))


def main():
    configure_openmp()  # as the commands do, before torch is imported
    from topicstream.scorer.classifier import Classifier

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, default=2000)
    options = parser.parse_args()
    texts = list(islice(cycle(read_texts(options.texts)), options.rows))
    classifier = Classifier(options.model, options.device)
    classifier.classify(texts[:200], TAXONOMY)
    server = HttpServerFixture({options.model: classifier})
    server.taxonomies["bench"] = TAXONOMY

    with tempfile.TemporaryDirectory() as directory:
        write_inputs(Path(directory), texts)
        interfaces = {
            "Python API": lambda: classifier.classify(texts, TAXONOMY),
            "`classify`, JSON Lines in and out": lambda: run_classify_command(classifier, directory, "jsonl"),
            "`classify`, CSV in and out": lambda: run_classify_command(classifier, directory, "csv"),
            "HTTP, 500 texts per request, 2 clients": lambda: post_batches(server, texts, 500, 2),
            "HTTP, 1 text per request, 32 clients": lambda: post_batches(server, texts, 1, 32),
        }
        print("| Interface | Texts per second |\n| --- | --- |")
        for title, classify_texts in interfaces.items():
            print(f"| {title} | {len(texts) / measure_seconds(classify_texts):,.0f} |", flush=True)

    api_seconds = statistics.median(measure_seconds(classifier.classify, [text], TAXONOMY) for text in texts[:200])
    http_seconds = statistics.median(measure_seconds(post_texts, server, [text]) for text in texts[:200])
    print(
        f"\nMedian latency of one text: {api_seconds * 1000:.1f} ms in Python, {http_seconds * 1000:.1f} ms over HTTP"
    )
    server.stop()


if __name__ == "__main__":
    main()
