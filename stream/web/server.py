"""Builds and starts the worker's HTTP server."""

import logging

from aiohttp import web
from yarl import URL

from topicstream.schemas.errors import TopicstreamError
from topicstream.stream.web import playground
from topicstream.stream.web.api import ApiHandlers
from topicstream.stream.web.auth import AuthMiddleware, add_security_headers
from topicstream.stream.web.errors import handle_errors
from topicstream.stream.web.health import HealthHandlers
from topicstream.stream.web.messages import MAX_BODY_BYTES
from topicstream.stream.web.request_batcher import RequestBatcher
from topicstream.stream.web.service import Service
from topicstream.stream.web.settings import WebSettings

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 0.25


async def start_server(settings: WebSettings, service: Service) -> web.AppRunner:
    """Listen on the host and port in `settings`. The returned runner's `cleanup()` stops the server within 1 s."""
    auth = AuthMiddleware(settings.http_host, settings.http_token.get_secret_value() if settings.http_token else None)
    runner = web.AppRunner(
        create_application(service, auth),
        logger=logger,
        access_log=None,
        shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS,
        handler_cancellation=True,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.http_host, settings.http_port).start()
    except OSError as error:
        await runner.cleanup()
        raise TopicstreamError(
            f"Cannot listen on {settings.http_host} port {settings.http_port}: {error.strerror}. "
            "Check TOPICSTREAM_HTTP_HOST and TOPICSTREAM_HTTP_PORT; port 0 selects an unused port."
        ) from error
    logger.info("HTTP is listening on %s", get_server_url(runner))
    if auth.requires_missing_token:
        logger.warning(
            "Serving only /healthz, /readyz and /metrics: "
            "TOPICSTREAM_HTTP_HOST=%s is not a loopback address, and TOPICSTREAM_HTTP_TOKEN is not set",
            settings.http_host,
        )
    return runner


def create_application(service: Service, auth: AuthMiddleware) -> web.Application:
    batcher = RequestBatcher(service)
    app = web.Application(middlewares=[handle_errors, auth.authorize_request], client_max_size=MAX_BODY_BYTES)
    app.add_routes(HealthHandlers(service).build_routes())
    app.add_routes(ApiHandlers(service, batcher).build_routes())
    app.add_routes(playground.build_routes())
    app.on_response_prepare.append(add_security_headers)
    app.on_cleanup.append(batcher.close)
    return app


def get_server_url(runner: web.AppRunner) -> str:
    host, port = runner.addresses[0][:2]
    return str(URL.build(scheme="http", host=host, port=port))
