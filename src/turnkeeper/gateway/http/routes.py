"""Routes are declared once. The same declaration parses a request and describes it in the OpenAPI document."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from aiohttp import web
from msgspec import Struct, field

from turnkeeper.core.text import clean
from turnkeeper.gateway.http.errors import json_response
from turnkeeper.gateway.http.inputs import read_body, read_query

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


class Sent(Struct, Generic[T], frozen=True):
    """A value under another of its route's statuses than the first."""

    status: int
    value: T


class Route(Struct, frozen=True):
    method: str
    path: str
    statuses: Mapping[int, str] = field(default_factory=dict)  # beyond the errors that any route has; the usual first
    headers: Mapping[str, str] = field(default_factory=dict)  # that it reads, with what each means
    media: str = "application/json"
    public: bool = False  # it needs no key
    listed: bool = True  # in the OpenAPI document


def route(method: str, path: str, statuses: Mapping[int, str] | None = None, **more: Any) -> Callable[[F], F]:
    """Mark a method. Its parameters are named `request`, `body`, `query`, or as the placeholders of `path` are."""

    def mark(handler: F) -> F:
        vars(handler)["route"] = Route(method, path, statuses or {200: "OK"}, **more)
        return handler

    return mark


class Endpoint:
    def __init__(self, handler: Callable[..., Awaitable[Any]]) -> None:
        self.route: Route = vars(handler)["route"]
        self.name = handler.__name__
        self.summary = inspect.getdoc(handler) or ""
        self.types = typing.get_type_hints(handler)
        self._handler = handler
        self._status = next(iter(self.route.statuses))

    async def respond(self, request: web.Request) -> web.StreamResponse:
        arguments: dict[str, Any] = {name: clean(value) for name, value in request.match_info.items()}
        if "request" in self.types:
            arguments["request"] = request
        if "query" in self.types:
            arguments["query"] = read_query(request, self.types["query"])
        if "body" in self.types:
            arguments["body"] = await read_body(request, self.types["body"])
        match result := await self._handler(**arguments):
            case web.StreamResponse():
                return result
            case Sent():
                return json_response(result.value, result.status)
            case None:
                return web.Response(status=self._status)
            case _:
                return json_response(result, self._status)


def endpoints_of(routes: object) -> Iterator[Endpoint]:
    for name, member in vars(type(routes)).items():
        if inspect.isfunction(member) and "route" in vars(member):
            yield Endpoint(getattr(routes, name))
