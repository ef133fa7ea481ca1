"""How classify requests are batched, and how they share the scoring thread with the Kafka stream."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.waiting import wait_until
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.scorer.errors import ScoringError
from topicstream.stream.web import api
from topicstream.stream.web.request_batcher import MAX_TEXT_COST

REQUEST_BODY = {"texts": ["x"], "tenant": "acme"}


class SpyClassifier:
    """A wrapper of `classifier` that reports `text_cost` for every text and records its calls."""

    def __init__(self, classifier, text_cost):
        self._classifier = classifier
        self._text_cost = text_cost
        self.estimated_texts = []
        self.batches = []
        self.batch_callback = lambda: None

    def __getattr__(self, name):
        return getattr(self._classifier, name)

    def estimate_cost(self, text, taxonomy):
        self.estimated_texts.append(text)
        return self._text_cost

    def classify_mixed(self, texts, taxonomies):
        self.batches.append(texts)
        self.batch_callback()
        return self._classifier.classify_mixed(texts, taxonomies)


def install_spy(server, text_cost):
    spy = server.classifiers["fast"] = SpyClassifier(server.classifiers["fast"], text_cost)
    return spy


@contextmanager
def block_scoring_thread(server):
    released = threading.Event()
    server.scoring_thread.submit(released.wait)
    try:
        yield
    finally:
        released.set()


def test_batcher_long_request_alternates_with_stream_batches(server):
    spy = install_spy(server, text_cost=0.5)
    spy.batch_callback = lambda: server.scoring_thread.submit(spy.batches.append, "stream")
    _, response = server.send_request("/v1/classify", {"texts": list("abcde"), "tenant": "acme"})
    assert len(response["results"]) == 5
    assert spy.batches[:5] == [["a", "b"], "stream", ["c", "d"], "stream", ["e"]]


def test_batcher_queued_requests_share_batch(server):
    spy = install_spy(server, text_cost=0.1)
    labels = [f"label {index}" for index in range(6)]
    bodies = [{"texts": [f"text for {label}"], "taxonomy": {"labels": [label], "mode": "single"}} for label in labels]
    # Compile first. Otherwise a request could still be compiling, and not yet queued, when the thread is released.
    for body in bodies:
        spy.prepare(Taxonomy(**body["taxonomy"]))
    with ThreadPoolExecutor(len(bodies)) as executor, block_scoring_thread(server):
        responses = executor.map(lambda body: server.send_request("/v1/classify", body)[1], bodies)
        wait_until(lambda: len(spy.estimated_texts) == len(bodies), "every request to be queued")
    assert [response["results"][0]["topics"][0]["id"] for response in responses] == labels
    assert len(spy.batches) <= 2


def test_batcher_oversized_text_does_not_block_scoring_thread(server):
    spy = install_spy(server, text_cost=3)
    spy.batch_callback = lambda: server.scoring_thread.submit(spy.batches.append, "stream").result(timeout=30)
    _, response = server.send_request("/v1/classify", {"texts": ["a", "b"], "tenant": "acme"})
    assert len(response["results"]) == 2
    assert spy.batches == [["a"], "stream", ["b"], "stream"]


def test_batcher_text_over_cost_limit_returns_413_before_compiling(server, monkeypatch):
    spy = install_spy(server, text_cost=MAX_TEXT_COST + 1)
    monkeypatch.setattr(spy, "prepare", pytest.fail, raising=False)
    body = {"texts": ["x"], "taxonomy": {"labels": ["never compiled"]}}
    status, response = server.send_request("/v1/classify", body)
    assert (status, response["reason"], spy.batches) == (413, "too_much_work", [])


def test_classify_over_concurrency_limit_returns_429_without_blocking_probes(start_server, monkeypatch):
    monkeypatch.setattr(api, "MAX_CONCURRENT_REQUESTS", 1)
    server = start_server()
    spy = install_spy(server, text_cost=0.1)
    with ThreadPoolExecutor(1) as executor, block_scoring_thread(server):
        first_request = executor.submit(server.send_request, "/v1/classify", REQUEST_BODY)
        wait_until(lambda: spy.estimated_texts, "the first request to be queued")
        assert server.send_request("/v1/classify", REQUEST_BODY)[0] == 429
        assert server.send_request("/healthz")[0] == 200
    assert first_request.result()[0] == 200
    assert server.send_request("/v1/classify", REQUEST_BODY)[0] == 200


def test_batcher_scoring_error_fails_only_current_request(server):
    message = "The model ran out of memory."

    def raise_scoring_error():
        raise ScoringError(message)

    spy = install_spy(server, text_cost=0.1)
    spy.batch_callback = raise_scoring_error
    assert server.send_request("/v1/classify", REQUEST_BODY) == (503, {"reason": "scoring_failed", "message": message})
    spy.batch_callback = lambda: None
    assert server.send_request("/v1/classify", REQUEST_BODY)[0] == 200
