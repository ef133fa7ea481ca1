"""The HTTP server in a worker process that is connected to Apache Kafka."""

import json
import socket
from urllib.parse import urlsplit
from urllib.request import Request

from tests.support.http_server import ACME_TAXONOMY
from tests.support.waiting import wait_until
from tests.support.worker_process import open_url


def fetch_json(url, body=None):
    """Send a GET request to `url`, or a POST request if `body` is set, and return the parsed response."""
    with open_url(Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})) as response:
        return json.load(response)


def test_api_in_worker_matches_kafka_stream(deployment, tiny_model, tiny_pair_model):
    worker = deployment.start_worker(tiny_model, playground_models=tiny_pair_model)
    url = worker.url
    deployment.put_taxonomy("acme", ACME_TAXONOMY.to_json())
    wait_until(lambda: fetch_json(f"{url}/v1/taxonomies")["tenants"], "the tenant to be listed")
    assert fetch_json(f"{url}/v1/taxonomies/acme") == ACME_TAXONOMY.to_dict()
    assert fetch_json(f"{url}/v1/models") == {"models": [str(tiny_model), str(tiny_pair_model)]}

    with open_url(f"{url}/v1/live/acme", timeout=120) as live_feed:
        deployment.send_events({"id": "a1", "tenant": "acme", "text": "Stocks fell."})
        updates = (json.loads(line.removeprefix(b"data: ")) for line in live_feed if line.strip())
        [event] = next(update["recent"] for update in updates if update["total"])
        [result] = fetch_json(f"{url}/v1/classify", {"texts": ["Stocks fell."], "tenant": "acme"})["results"]
        assert event == {"id": "a1", "topics": result["topics"], "flags": [], "excerpt": "Stocks fell."}
        assert worker.terminate() == 0  # The open subscription must not block the shutdown.
    assert "Stocks" not in worker.log


def test_worker_log_malformed_request_omits_content(deployment):
    worker = deployment.start_worker()
    with socket.create_connection(("127.0.0.1", urlsplit(worker.url).port)) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization Bearer secret-token\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    worker.wait_until_logged("BadHttpMessage")
    assert "secret-token" not in worker.log
