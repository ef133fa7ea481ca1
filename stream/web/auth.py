"""Access control: token authentication, and protection against DNS rebinding and cross-origin requests."""

import hmac
import ipaddress

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler

from topicstream.stream.web.errors import ApiError

UNAUTHENTICATED_PATHS = {"/healthz", "/readyz", "/metrics"}

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class AuthMiddleware:
    """The access rules of a server that listens on `bind_host` and, if `token` is set, requires it."""

    def __init__(self, bind_host: str, token: str | None) -> None:
        address = _parse_ip_address(bind_host)
        self._is_loopback = address.is_loopback if address else bind_host == "localhost"
        self._token = token

    @property
    def requires_missing_token(self) -> bool:
        """Whether the server listens on a non-loopback address with no token, and so rejects every protected path."""
        return not self._is_loopback and not self._token

    @web.middleware
    async def authorize_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._is_loopback and not self._token:
            _validate_host(request)
        if request.path not in UNAUTHENTICATED_PATHS:
            _validate_origin(request)
            self._validate_token(request)
        return await handler(request)

    def _validate_token(self, request: web.Request) -> None:
        if self.requires_missing_token:
            raise ApiError(
                403, "token_not_set", "TOPICSTREAM_HTTP_TOKEN must be set, because the server is not bound to loopback."
            )
        if not self._token:
            return
        if not hmac.compare_digest(_parse_token(request.headers.get("Authorization", "")), self._token.encode()):
            raise ApiError(
                401,
                "bad_token",
                "The token is missing or incorrect. Send 'Authorization: Bearer TOKEN'. "
                "In a browser, enter any user name, and the token as the password.",
                {"WWW-Authenticate": 'Basic realm="topicstream: the token is the password", charset="UTF-8"'},
            )


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)


def _validate_host(request: web.Request) -> None:
    """Reject `request` unless its Host header is localhost or an IP address.

    This prevents DNS rebinding: another site can resolve its own domain name to 127.0.0.1, and the browser then treats
    that site's requests to this server as same-origin. An IP address cannot be rebound.
    """
    try:
        hostname = request.url.host or ""
    except ValueError:  # The port or the host name is malformed.
        hostname = ""
    has_userinfo = "@" in request.host  # Valid in a URL, but not in a Host header.
    if has_userinfo or not (hostname == "localhost" or _parse_ip_address(hostname)):
        raise ApiError(
            403,
            "unknown_host",
            "The Host header must be localhost or an IP address. To serve another name, set TOPICSTREAM_HTTP_TOKEN.",
        )


def _validate_origin(request: web.Request) -> None:
    """Reject `request` if Sec-Fetch-Site, or else Origin, marks it as cross-origin, unless it is a navigation to /.

    Only browsers send these headers, so a request with neither is allowed.
    """
    if fetch_site := request.headers.get("Sec-Fetch-Site"):
        is_page_navigation = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
        is_allowed = fetch_site in ("same-origin", "none") or is_page_navigation
    else:
        is_allowed = request.headers.get("Origin") in (None, f"http://{request.host}", f"https://{request.host}")
    if not is_allowed:
        raise ApiError(403, "cross_origin", "The Sec-Fetch-Site or Origin header marks the request as cross-origin.")


def _parse_token(authorization: str) -> bytes:
    """Return the Bearer token or the Basic password in the header value `authorization`, or b"" if it has neither."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode(errors="surrogateescape")
    try:
        # Latin-1 round-trips every byte, so the user name's encoding does not matter.
        return bytes(BasicAuth.decode(authorization, "latin-1").password, "latin-1")
    except ValueError:
        return b""


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
