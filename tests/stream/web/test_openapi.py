"""/openapi.json, compared with the server's routes and responses."""

import re

import jsonschema
import pytest

from topicstream.stream.web.auth import AuthMiddleware
from topicstream.stream.web.server import create_application


@pytest.fixture
def document(server):
    return server.send_request("/openapi.json")[1]


@pytest.fixture
def classify_operation(document):
    return document["paths"]["/v1/classify"]["post"]


def validate_body(body, definition, document):
    """Validate `body` against the JSON schema of `definition`, a request body or response object in `document`."""
    schema = definition["content"]["application/json"]["schema"]
    jsonschema.validate(body, schema | {"components": document["components"]})


def get_example_request(operation):
    return operation["requestBody"]["content"]["application/json"]["example"]


def test_openapi_paths_equal_api_routes(server, document):
    application = create_application(server, AuthMiddleware("localhost", None))
    route_paths = {route.resource.canonical for route in application.router.routes()}
    assert set(document["paths"]) == {path for path in route_paths if not re.match("/$|/static/|/openapi", path)}


def test_openapi_schemas_keep_published_names(document):
    schemas = document["components"]["schemas"]
    message_names = {"Answer", "ClassifyRequest", "ClassifyResponse", "Failure", "Models", "Ranked", "Tenants"}
    assert set(schemas) == message_names | {"Label", "Taxonomy", "Topic", "TunedLabel", "Tuning"}
    assert {name: schemas[name]["title"] for name in message_names} == {name: name for name in message_names}


def test_openapi_topic_and_ranking_schemas_describe_confidence(document):
    schemas = document["components"]["schemas"]
    assert {"confidence", "min_confidence", "threshold"} <= set(schemas["Ranked"]["required"])
    for name in ("Topic", "Ranked"):
        assert "probability" in schemas[name]["properties"]["confidence"]["description"]


def test_openapi_operations_keep_published_ids(document):
    operation_ids = {
        path: (path_item.get("get") or path_item["post"])["operationId"]
        for path, path_item in document["paths"].items()
    }
    assert operation_ids == {
        "/v1/classify": "classify",
        "/v1/models": "listModels",
        "/v1/taxonomies": "listTenants",
        "/v1/taxonomies/{tenant}": "getTaxonomy",
        "/v1/live/{tenant}": "watchTenant",
        "/healthz": "liveness",
        "/readyz": "readiness",
        "/metrics": "metrics",
    }


def test_openapi_request_schema_accepts_example(document, classify_operation):
    validate_body(get_example_request(classify_operation), classify_operation["requestBody"], document)


def test_openapi_request_schema_rejects_wrong_type(document, classify_operation):
    with pytest.raises(jsonschema.ValidationError):
        validate_body({"texts": "x"}, classify_operation["requestBody"], document)


def test_openapi_classify_response_matches_schema(server, document, classify_operation):
    status, response = server.send_request("/v1/classify", get_example_request(classify_operation) | {"ranking": 2})
    assert status == 200
    validate_body(response, classify_operation["responses"]["200"], document)


def test_openapi_error_response_matches_schema(server, document, classify_operation):
    status, response = server.send_request("/v1/classify", {"texts": ["x"], "tenant": "unknown"})
    assert status == 404
    validate_body(response, classify_operation["responses"]["404"], document)


@pytest.mark.parametrize("path", ["/v1/models", "/v1/taxonomies", "/v1/taxonomies/{tenant}"])
def test_openapi_get_response_matches_schema(server, document, path):
    status, response = server.send_request(path.format(tenant="acme"))
    assert status == 200
    validate_body(response, document["paths"][path]["get"]["responses"]["200"], document)
