"""Serves the playground page. The files in static/ are read at startup, so no request path reaches the file system."""

from functools import partial
from pathlib import Path

from aiohttp import web

_STATIC_DIRECTORY = Path(__file__).parent / "static"
# `mimetypes` reads the system's table, which on some machines maps .js to text/plain.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def build_routes() -> list[web.RouteDef]:
    return [
        web.get(
            "/" if path.name == "index.html" else f"/static/{path.name}",
            partial(_serve_file, path.read_text("utf-8"), content_type),
        )
        for path in _STATIC_DIRECTORY.iterdir()
        if (content_type := _CONTENT_TYPES.get(path.suffix))
    ]


async def _serve_file(content: str, content_type: str, request: web.Request) -> web.Response:
    return web.Response(text=content, content_type=content_type)
