"""Token authentication, Host and Origin validation, and the security headers."""

import base64

import pytest
from aiohttp import web

REQUEST_BODY = {"texts": ["Oil fell."], "tenant": "acme"}
PROTECTED_GET_PATHS = [
    "/",
    "/static/main.js",
    "/openapi.json",
    "/v1/models",
    "/v1/taxonomies",
    "/v1/taxonomies/acme",
    "/v1/live/acme",
    "/healthz/../v1/models",
]


@pytest.fixture
def start_public_server(start_server, monkeypatch):
    """Provide a function that starts a server with http_host=0.0.0.0, but binds its socket to loopback."""
    tcp_site_class = web.TCPSite
    monkeypatch.setattr(web, "TCPSite", lambda runner, host, port: tcp_site_class(runner, "127.0.0.1", port))
    return lambda **settings: start_server(http_host="0.0.0.0", **settings)


def get_protected_statuses(server, headers=None):
    """Send a request with `headers` to every protected route, and return the set of status codes."""
    responses = [server.open_response(path, headers=headers) for path in PROTECTED_GET_PATHS]
    responses.append(server.open_response("/v1/classify", REQUEST_BODY, headers))
    for response in responses:
        response.close()
    return {response.status for response in responses}


def encode_basic_header(credentials):
    return "Basic " + base64.b64encode(credentials).decode()


@pytest.mark.parametrize("headers", [None, {"Authorization": "Bearer "}])
def test_public_server_without_token_rejects_protected_routes(start_public_server, headers):
    assert get_protected_statuses(start_public_server(), headers) == {403}


def test_public_server_without_token_reports_missing_setting(start_public_server, caplog):
    server = start_public_server()
    assert "TOPICSTREAM_HTTP_TOKEN" in server.send_request("/")[1]["message"]
    assert "TOPICSTREAM_HTTP_TOKEN" in caplog.text


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_public_server_without_token_serves_monitoring_routes(start_public_server, path):
    assert start_public_server().send_request(path, headers={"Host": "worker:8000"})[0] == 200


@pytest.mark.parametrize(
    "authorization",
    [
        *(None, "", "secret", "Digest secret"),
        *("Bearer", "Bearer secre", "Bearer secreté"),
        *("Basic", "Basic secret", "Basic é"),
        *map(encode_basic_header, [b"secret", b"secret:", b"user:secre", b"user:\xff"]),
    ],
)
def test_token_invalid_authorization_returns_401(start_public_server, authorization):
    server = start_public_server(http_token="secret")
    headers = None if authorization is None else {"Authorization": authorization}
    assert get_protected_statuses(server, headers) == {401}
    assert server.send_request("/readyz")[0] == 200


@pytest.mark.parametrize("authorization", ["Bearer se:cret", "bearer se:cret", encode_basic_header(b"user:se:cret")])
def test_token_valid_authorization_is_accepted_with_any_host(start_public_server, authorization):
    server = start_public_server(http_token="se:cret")
    headers = {"Authorization": authorization, "Host": "topics.example"}
    assert server.send_request("/v1/classify", REQUEST_BODY, headers)[0] == 200


@pytest.mark.parametrize("user_name", [b"", "é".encode(), "é".encode("latin-1")])
def test_token_non_ascii_basic_password_is_accepted_with_any_user_name(start_server, user_name):
    headers = {"Authorization": encode_basic_header(user_name + ":sécret€".encode())}
    assert start_server(http_token="sécret€").send_request("/v1/models", headers=headers)[0] == 200


def test_token_on_loopback_is_required(start_server):
    assert get_protected_statuses(start_server(http_token="secret")) == {401}


@pytest.mark.parametrize("host", ["other.example", "localhost.other.example:80", "127.0.0.1.other.example"])
def test_host_domain_name_returns_403(server, host):
    assert get_protected_statuses(server, {"Host": host}) == {403}
    assert server.send_request("/metrics", headers={"Host": host})[0] == 403


@pytest.mark.parametrize(
    "host", ["", ":80", "::1", "[::1]x", "localhost:x", "localhost:99999", "localhost/x", "user@localhost", "é", "xn--"]
)
def test_host_malformed_header_returns_403(server, host):
    status, response = server.send_request("/v1/models", headers={"Host": host})
    assert (status, response["reason"]) == (403, "unknown_host")


@pytest.mark.parametrize("host", ["localhost", "LocalHost:9000", "127.0.0.1:9000", "[::1]:9000"])
def test_host_loopback_with_any_port_is_accepted(server, host):
    assert server.send_request("/v1/classify", REQUEST_BODY, {"Host": host, "Origin": f"http://{host}"})[0] == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_cross_origin_request_returns_403(server, headers):
    assert get_protected_statuses(server, headers) == {403}


@pytest.mark.parametrize(("path", "expected_status"), [("/", 200), ("/v1/taxonomies", 403)])
def test_cross_site_navigation_opens_only_playground(server, path, expected_status):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert server.send_request(path, headers=headers)[0] == expected_status


@pytest.mark.parametrize(
    "content_type", ["text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"]
)
def test_classify_form_content_type_returns_415(server, content_type):
    assert server.send_request("/v1/classify", REQUEST_BODY, {"Content-Type": content_type})[0] == 415


@pytest.mark.parametrize("path", ["/", "/v1/models", "/v1/live/acme", "/missing"])
def test_response_on_any_path_has_security_headers(server, path):
    with server.open_response(path) as response:
        directives = set(response.getheader("Content-Security-Policy").split("; "))
        assert {"default-src 'none'", "frame-ancestors 'none'"} < directives
        assert response.getheader("X-Content-Type-Options") == "nosniff"
        assert response.getheader("Access-Control-Allow-Origin") is None
