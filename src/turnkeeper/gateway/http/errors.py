"""How errors map to HTTP statuses and JSON bodies."""

from collections.abc import Mapping

import msgspec
from aiohttp import web
from msgspec import Struct

from turnkeeper.core import errors

_STATUSES: dict[type[errors.TurnkeeperError], tuple[int, str]] = {
    errors.TooLargeError: (413, "too_large"),
    errors.InvalidInputError: (400, "invalid_request"),
    errors.ConfigError: (400, "invalid_request"),
    errors.NotAllowedError: (403, "forbidden"),
    errors.NotFoundError: (404, "not_found"),
    errors.ConflictError: (409, "conflict"),
    errors.QueueFullError: (429, "queue_full"),
    errors.DamageError: (500, "store_damaged"),
    errors.StoreError: (503, "store_unavailable"),
    errors.ClosedError: (503, "shutting_down"),
}


class Problem(Struct, frozen=True):
    code: str
    message: str


class Error(Struct, frozen=True):
    error: Problem


class ApiError(errors.TurnkeeperError):
    """An error that carries its own HTTP status, code and headers."""

    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.headers = status, code, dict(headers or {})


def as_api_error(error: errors.TurnkeeperError) -> ApiError:
    if isinstance(error, ApiError):
        return error
    status, code = next(answer for kind, answer in _STATUSES.items() if isinstance(error, kind))
    return ApiError(status, code, str(error), {"Retry-After": "1"} if status in (429, 503) else None)


def json_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")
