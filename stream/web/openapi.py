"""Builds the OpenAPI document that /openapi.json serves."""

from functools import cache
from importlib.metadata import version
from typing import Any, override

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from topicstream.schemas.specs.json_schemas import build_topic_event_schema
from topicstream.stream.web.messages import (
    MAX_BODY_BYTES,
    ClassifyRequest,
    ClassifyResponse,
    ClassifyResult,
    ErrorResponse,
    ModelList,
    RankedLabel,
    TenantList,
)

# Schema names are public, because client generators derive type names from them. Other classes use their own name.
_SCHEMA_NAMES_BY_CLASS_NAME = {
    ClassifyResult.__name__: "Answer",
    ErrorResponse.__name__: "Failure",
    ModelList.__name__: "Models",
    RankedLabel.__name__: "Ranked",
    TenantList.__name__: "Tenants",
}
_SCHEMA_REF_PREFIX = "#/components/schemas/"
_TENANT_PARAMETER = {"name": "tenant", "in": "path", "required": True, "schema": {"type": "string"}}
_EXAMPLE_REQUEST = {"texts": ["Bond yields fell."], "taxonomy": {"labels": ["Finance", "Sports"]}}
_ERROR_DESCRIPTIONS = {
    400: "The request is invalid. The message names the field.",
    401: "The token is missing or incorrect.",
    403: "The request is cross-origin, its Host header is not allowed, or the server requires a token and has none.",
    404: "The tenant has no taxonomy.",
    413: f"The body exceeds {MAX_BODY_BYTES:,} bytes, or the estimated cost of one text exceeds the limit.",
    415: "The content type is not application/json.",
    429: "There are too many concurrent requests.",
    503: "The worker is not ready, or the model failed.",
}


class _SchemaGenerator(GenerateJsonSchema):
    """A JSON Schema generator that names definitions according to _SCHEMA_NAMES_BY_CLASS_NAME."""

    @override
    def normalize_name(self, name: str) -> str:
        return super().normalize_name(_SCHEMA_NAMES_BY_CLASS_NAME.get(name, name))


@cache
def build_openapi_document() -> dict[str, Any]:
    return {
        "openapi": "3.1.0",
        "info": {"title": "topicstream", "version": version("topicstream")},
        "security": [{"token": []}, {}],
        "paths": _build_paths(),
        "components": {"schemas": _build_schemas(), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _build_paths() -> dict[str, Any]:
    classify = _build_operation(
        "classify", "Return the topics of each text.", _build_json_content("ClassifyResponse"), *_ERROR_DESCRIPTIONS
    )
    request_body = {"required": True, "content": _build_json_content("ClassifyRequest", example=_EXAMPLE_REQUEST)}
    list_models = _build_operation("listModels", "List the enabled models.", _build_json_content("Models"), 401, 403)
    list_tenants = _build_operation("listTenants", "List the tenants.", _build_json_content("Tenants"), 401, 403)
    get_taxonomy = _build_operation(
        "getTaxonomy",
        "Return a tenant's taxonomy, with its version in the ETag header.",
        _build_json_content("Taxonomy"),
        *(401, 403, 404, 503),
    )
    watch_tenant = _build_operation(
        "watchTenant",
        "Stream server-sent events with `total`, `counts` and `recent`, which cover the topic events "
        "that this worker published since the previous server-sent event.",
        {"text/event-stream": {}},
        *(401, 403, 429),
    )
    get_metrics = _build_operation("metrics", "Return the Prometheus metrics.", {"text/plain": {}})
    return {
        "/v1/classify": {"post": classify | {"requestBody": request_body}},
        "/v1/models": {"get": list_models},
        "/v1/taxonomies": {"get": list_tenants},
        "/v1/taxonomies/{tenant}": {"parameters": [_TENANT_PARAMETER], "get": get_taxonomy},
        "/v1/live/{tenant}": {"parameters": [_TENANT_PARAMETER], "get": watch_tenant},
        "/healthz": _build_probe_path("liveness", "The worker is alive.", "The worker should be restarted."),
        "/readyz": _build_probe_path("readiness", "The worker is ready.", "The worker is not ready."),
        "/metrics": {"get": get_metrics | {"security": []}},
    }


def _build_schemas() -> dict[str, Any]:
    adapter: TypeAdapter[Any] = TypeAdapter(ClassifyRequest | ClassifyResponse | ModelList | TenantList | ErrorResponse)
    root_schema = adapter.json_schema(ref_template=_SCHEMA_REF_PREFIX + "{model}", schema_generator=_SchemaGenerator)
    schemas: dict[str, Any] = root_schema["$defs"]
    for schema_name in _SCHEMA_NAMES_BY_CLASS_NAME.values():
        schemas[schema_name]["title"] = schema_name
    event_schema = build_topic_event_schema()
    for schema_name in ("Topic", "Ranked"):
        schemas[schema_name]["properties"] |= event_schema["definitions"]["Topic"]["properties"]
    schemas["Answer"]["properties"]["flags"] = event_schema["properties"]["flags"]
    return schemas | {"Label": {"anyOf": [{"type": "string"}, schemas["Label"]]}}


def _build_json_content(schema_name: str, **media_type_fields: Any) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": _SCHEMA_REF_PREFIX + schema_name}, **media_type_fields}}


def _build_operation(operation_id: str, summary: str, content: dict[str, Any], *error_statuses: int) -> dict[str, Any]:
    """Build an operation that has a 200 response with `content`, and a response for each of `error_statuses`."""
    responses = {"200": {"description": summary, "content": content}} | {
        str(status): {"description": _ERROR_DESCRIPTIONS[status], "content": _build_json_content("Failure")}
        for status in error_statuses
    }
    return {"operationId": operation_id, "summary": summary, "responses": responses}


def _build_probe_path(operation_id: str, success_description: str, failure_description: str) -> dict[str, Any]:
    operation = _build_operation(operation_id, success_description, {"application/json": {}})
    operation["responses"]["503"] = {
        "description": f"{failure_description} `problems` lists the causes.",
        "content": {"application/json": {}},
    }
    return {"get": operation | {"security": []}}
