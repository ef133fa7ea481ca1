"""The /healthz, /readyz and /metrics routes, which require no token."""

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from topicstream.stream.web.service import Service


class HealthHandlers:
    def __init__(self, service: Service) -> None:
        self._service = service

    def build_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/healthz", self._get_liveness),
            web.get("/readyz", self._get_readiness),
            web.get("/metrics", make_aiohttp_handler(self._service.registry)),
        ]

    async def _get_liveness(self, request: web.Request) -> web.Response:
        return _build_health_response(self._service.get_liveness_problems())

    async def _get_readiness(self, request: web.Request) -> web.Response:
        return _build_health_response(self._service.get_readiness_problems())


def _build_health_response(problems: list[str]) -> web.Response:
    return web.json_response({"ok": not problems, "problems": problems}, status=503 if problems else 200)
