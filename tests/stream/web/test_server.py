"""Server startup, settings, health probes and metrics."""

import logging
from types import SimpleNamespace

import pytest
from prometheus_client import Counter

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.web.server import get_server_url
from topicstream.stream.web.settings import WebSettings

HEALTHY_RESPONSE = (200, {"ok": True, "problems": []})


def test_server_default_host_binds_to_loopback(server):
    assert server.address[0] == "127.0.0.1"


def test_server_port_zero_logs_assigned_port(start_server, caplog):
    caplog.set_level(logging.INFO)
    _, port = start_server(http_port=0).address
    assert f"listening on http://127.0.0.1:{port}" in caplog.text


def test_server_url_ipv6_address_has_brackets():
    assert get_server_url(SimpleNamespace(addresses=[("::1", 8000, 0, 0)])) == "http://[::1]:8000"


def test_server_port_in_use_raises_error_naming_setting(server, start_server):
    with pytest.raises(TopicstreamError, match="TOPICSTREAM_HTTP_PORT"):
        start_server(http_port=server.address[1])


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probe_healthy_worker_returns_200(server, path):
    assert server.send_request(path) == HEALTHY_RESPONSE


def test_probes_readiness_problem_fails_only_readyz(server):
    server.readiness_errors.append("The table is loading.")
    assert server.send_request("/readyz") == (503, {"ok": False, "problems": ["The table is loading."]})
    assert server.send_request("/healthz") == HEALTHY_RESPONSE


def test_probes_liveness_problem_fails_healthz(server):
    server.liveness_errors.append("The model timed out.")
    assert server.send_request("/healthz") == (503, {"ok": False, "problems": ["The model timed out."]})


def test_metrics_route_exposes_worker_registry(server):
    Counter("example", "An example counter.", registry=server.registry).inc(3)
    assert "example_total 3.0" in server.send_request("/metrics")[1]


def test_settings_playground_models_are_split_on_commas(monkeypatch):
    monkeypatch.setenv("TOPICSTREAM_PLAYGROUND_MODELS", "te-wiki, org/model")
    assert WebSettings().playground_models == ["te-wiki", "org/model"]


def test_settings_empty_host_defaults_to_loopback(monkeypatch):
    monkeypatch.setenv("TOPICSTREAM_HTTP_HOST", "")
    assert WebSettings().http_host == "127.0.0.1"


def test_settings_repr_omits_token(monkeypatch):
    monkeypatch.setenv("TOPICSTREAM_HTTP_TOKEN", "secret-token")
    settings = WebSettings()
    assert settings.http_token.get_secret_value() == "secret-token"
    assert "secret-token" not in repr(settings)
