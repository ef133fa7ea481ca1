"""Runs the real HTTP server without a worker or Kafka."""

import asyncio
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

from prometheus_client import CollectorRegistry

from topicstream.schemas.events import serialize_topic_event
from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.pipeline.live_feed import LiveFeed
from topicstream.stream.web.server import get_server_url, start_server
from topicstream.stream.web.settings import WebSettings

_HTTP_TIMEOUT_SECONDS = 60

ACME_TAXONOMY = Taxonomy(
    labels=[
        "Sports",
        {"id": "biz", "name": "Business"},
        {"id": "fin", "name": "Finance", "parent": "biz", "description": "Banks", "keywords": ["x"], "threshold": 0.0},
    ],
    threshold=0.25,
)


class HttpServerFixture:
    """An in-memory `Service` with `classifiers`, and an HTTP server for it on a background event loop.

    `settings` overrides WebSettings fields.
    """

    def __init__(self, classifiers, **settings):
        self.classifiers = classifiers
        self.registry = CollectorRegistry()
        self.live_feed = LiveFeed()
        self.taxonomies = {"acme": ACME_TAXONOMY}
        self.liveness_errors = []
        self.readiness_errors = []
        self.scoring_thread = ThreadPoolExecutor(1)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = self._run_coroutine(start_server(WebSettings(**{"http_port": 0, **settings}), self))
        self.url = get_server_url(self._runner)
        self.address = self._runner.addresses[0]

    def get_liveness_problems(self):
        return self.liveness_errors

    def get_readiness_problems(self):
        return self.readiness_errors

    def list_tenants(self):
        return self.taxonomies

    def get_taxonomy(self, tenant):
        return self.taxonomies.get(tenant)

    async def run_on_scoring_thread(self, function, /):
        return await asyncio.wrap_future(self.scoring_thread.submit(function))

    def publish_texts(self, tenant, texts):
        """Classify `texts` for `tenant`, publish the topic events to the live feed, and return the results."""
        results = next(iter(self.classifiers.values())).classify(texts, self.taxonomies[tenant])

        def publish_events():
            for index, (text, result) in enumerate(zip(texts, results, strict=True)):
                self.live_feed.publish_event(tenant, serialize_topic_event(f"e{index}", tenant, result), text)

        self._loop.call_soon_threadsafe(publish_events)
        return results

    def open_response(self, path, body=None, headers=None, method=None):
        """Send a request for `path` and return the unread response. `method` defaults to POST if `body` is set."""
        if body is not None:
            headers = {"Content-Type": "application/json", **(headers or {})}
        if isinstance(body, dict):
            body = json.dumps(body)
        connection = http.client.HTTPConnection(*self.address, timeout=_HTTP_TIMEOUT_SECONDS)
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        response = connection.getresponse()
        if connection.sock:
            connection.sock.close()  # The response's file object keeps the socket open until the response is closed.
        return response

    def send_request(self, *args, **kwargs):
        """Call `open_response`, and return the status code and the body, which is parsed if it is JSON."""
        with self.open_response(*args, **kwargs) as response:
            body = response.read()
        return response.status, json.loads(body) if "json" in response.getheader("Content-Type") else body.decode()

    def stop(self):
        if not self._loop.is_closed():
            self._run_coroutine(self._runner.cleanup())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
