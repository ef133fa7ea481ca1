"""Converts exceptions to JSON error responses, each with a stable reason code and a message."""

from aiohttp import web
from aiohttp.typedefs import Handler

from topicstream.schemas.errors import InvalidInputError
from topicstream.scorer.errors import ScoringError


class ApiError(Exception):
    """An error that `handle_errors` sends to the client. `reason` is a public, stable code."""

    def __init__(self, status: int, reason: str, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.headers = headers or {}


@web.middleware
async def handle_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ApiError as error:
        api_error = error
    except InvalidInputError as error:
        api_error = ApiError(413 if error.reason == "too_large" else 400, error.reason, str(error))
    except ScoringError as error:
        api_error = ApiError(503, "scoring_failed", str(error))
    except web.RequestPayloadError:
        api_error = ApiError(400, "invalid_body", "The body is truncated or does not match its Content-Encoding.")
    except web.HTTPNotFound:
        api_error = ApiError(404, "not_found", "The path does not exist. /openapi.json lists the paths.")
    except web.HTTPMethodNotAllowed as error:
        allowed_methods = error.headers["Allow"]
        message = f"The method {error.method} is not allowed for this path. Allowed methods: {allowed_methods}."
        api_error = ApiError(405, "wrong_method", message, {"Allow": allowed_methods})
    body = {"reason": api_error.reason, "message": str(api_error)}
    return web.json_response(body, status=api_error.status, headers=api_error.headers)
