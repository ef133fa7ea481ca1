"""The /v1 routes: classify texts, read taxonomies and subscribe to a tenant's topic events."""

import asyncio
import contextlib

import orjson
from aiohttp import web

from topicstream.schemas.taxonomy import Taxonomy
from topicstream.stream.web.errors import ApiError
from topicstream.stream.web.messages import MAX_BODY_BYTES, ClassifyRequest, ClassifyResponse, ModelList, TenantList
from topicstream.stream.web.openapi import build_openapi_document
from topicstream.stream.web.request_batcher import RequestBatcher
from topicstream.stream.web.service import Service

MAX_CONCURRENT_REQUESTS = 128
MAX_SUBSCRIBERS = 32
_LIVE_UPDATE_INTERVAL_SECONDS = 0.25
_KEEP_ALIVE_INTERVAL_SECONDS = 15


class ApiHandlers:
    """The request handlers for /v1 and /openapi.json."""

    def __init__(self, service: Service, batcher: RequestBatcher) -> None:
        self._service = service
        self._batcher = batcher
        self._request_semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)

    def build_routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/classify", self._classify_texts),
            web.get("/v1/models", self._list_models),
            web.get("/v1/taxonomies", self._list_tenants),
            web.get("/v1/taxonomies/{tenant:[^/]+}", self._get_taxonomy),
            web.get("/v1/live/{tenant:[^/]+}", self._stream_live_updates, allow_head=False),
            web.get("/openapi.json", self._get_openapi_document),
        ]

    async def _classify_texts(self, request: web.Request) -> web.Response:
        # A cross-origin application/json request needs a CORS preflight, which this server never approves.
        if request.content_type != "application/json":
            raise ApiError(415, "wrong_content_type", "The Content-Type header must be application/json.")
        if self._request_semaphore.locked():
            raise _build_busy_error(f"{MAX_CONCURRENT_REQUESTS} concurrent classify requests")
        async with self._request_semaphore:
            body = ClassifyRequest.from_json(await _read_body(request))
            classifiers = self._service.classifiers
            if not classifiers:
                raise self._build_not_ready_error()
            classifier = classifiers.get(body.model or next(iter(classifiers)))
            if classifier is None:
                raise ApiError(400, "unknown_model", f"model: must be one of {', '.join(classifiers)}.")
            taxonomy = body.taxonomy or self._require_taxonomy(body.tenant or "")
            results = await self._batcher.classify_texts(classifier, body.texts, taxonomy, body.ranking)
            return _build_json_response(ClassifyResponse(results))

    async def _list_models(self, request: web.Request) -> web.Response:
        return _build_json_response(ModelList(list(self._service.classifiers)))

    async def _list_tenants(self, request: web.Request) -> web.Response:
        return _build_json_response(TenantList(sorted(self._service.list_tenants())))

    async def _get_taxonomy(self, request: web.Request) -> web.Response:
        taxonomy = self._require_taxonomy(request.match_info["tenant"])
        response = _build_json_response(taxonomy.to_dict())
        response.etag = taxonomy.version
        return response

    async def _stream_live_updates(self, request: web.Request) -> web.StreamResponse:
        """Send the tenant's live feed as server-sent events until the client disconnects."""
        if len(self._service.live_feed) >= MAX_SUBSCRIBERS:
            raise _build_busy_error(f"{MAX_SUBSCRIBERS} live feed subscribers")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
        with (
            self._service.live_feed.subscribe(request.match_info["tenant"]) as subscriber,
            contextlib.suppress(ConnectionError),
        ):
            await response.prepare(request)
            while True:
                await response.write(b"data: %b\n\n" % orjson.dumps(subscriber.pop_update()))
                await asyncio.sleep(_LIVE_UPDATE_INTERVAL_SECONDS)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(subscriber.updated.wait(), _KEEP_ALIVE_INTERVAL_SECONDS)
        return response

    async def _get_openapi_document(self, request: web.Request) -> web.Response:
        return _build_json_response(build_openapi_document())

    def _require_taxonomy(self, tenant: str) -> Taxonomy:
        """Return the taxonomy of `tenant`. Without one, raise a 404 error, or a 503 if the worker is not ready."""
        if taxonomy := self._service.get_taxonomy(tenant):
            return taxonomy
        if self._service.get_readiness_problems():  # The taxonomy table may still be loading.
            raise self._build_not_ready_error()
        raise ApiError(404, "unknown_tenant", f"The tenant {tenant!r} has no taxonomy.")

    def _build_not_ready_error(self) -> ApiError:
        message = " ".join(["The worker is not ready.", *self._service.get_readiness_problems()])
        return ApiError(503, "not_ready", message, {"Retry-After": "1"})


async def _read_body(request: web.Request) -> bytes:
    """Return the body of `request`, or raise a 413 error if its declared or actual size exceeds MAX_BODY_BYTES."""
    if (request.content_length or 0) <= MAX_BODY_BYTES:
        with contextlib.suppress(web.HTTPRequestEntityTooLarge):
            return await request.read()
    raise ApiError(413, "too_large", f"The request body exceeds the limit of {MAX_BODY_BYTES:,} bytes.")


def _build_busy_error(limit_description: str) -> ApiError:
    message = f"The server has reached its limit of {limit_description}. Retry after 1 s."
    return ApiError(429, "busy", message, {"Retry-After": "1"})


def _build_json_response(body: object) -> web.Response:
    return web.Response(body=orjson.dumps(body), content_type="application/json")
