"""Routes are declared once. The same declaration parses a request and describes it in the OpenAPI document."""

import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from aiohttp import web
from msgspec import Struct

from turnkeeper.core.text import clean
from turnkeeper.gateway.http.errors import json_response
from turnkeeper.gateway.http.inputs import MOST_BYTES, read_body, read_query
from turnkeeper.service.service import Service

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Awaitable[Any]])


class Routes:
    """A base for classes whose `@route` methods use the gateway."""

    def __init__(self, gateway: "Gateway") -> None:
        self.gateway = gateway


class Sent(Struct, Generic[T], frozen=True):
    """A response with an explicit status. A bare value is sent with the first status that its route declares."""

    status: int
    value: T


class Route(Struct, frozen=True):
    method: str
    path: str
    statuses: Mapping[int, str]  # the usual status first, without the errors that every route has
    headers: Mapping[str, str] = {}  # the request headers that the route reads, with their descriptions
    media: str = "application/json"
    public: bool = False  # whether it can be used without an API key
    for_members: bool = False  # whether members may use it, though it takes no `service`
    takes_links: bool = False  # whether a signed link can stand for a key
    most_bytes: int = MOST_BYTES  # of a JSON body
    form: Mapping[str, Any] | None = None  # the JSON Schema of a multipart body, which the route reads by itself
    listed: bool = True  # whether it appears in the OpenAPI document


def route(method: str, path: str, statuses: Mapping[int, str] | None = None, **more: Any) -> Callable[[F], F]:
    """Mark a method as a route. It may take `service`, `request`, `body`, `query`, and the placeholders of `path`.

    `service` acts as the caller, and checks what they may reach. A route that does not take it is for admins.
    """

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
        self.is_for_admins = not ("service" in self.types or self.route.public or self.route.for_members)
        self._handler = handler
        self._status = next(iter(self.route.statuses))

    async def respond(self, request: web.Request, service: Service | None) -> web.StreamResponse:
        arguments: dict[str, Any] = {name: clean(value) for name, value in request.match_info.items()}
        if "service" in self.types:
            arguments["service"] = service
        if "request" in self.types:
            arguments["request"] = request
        if "query" in self.types:
            arguments["query"] = read_query(request, self.types["query"])
        if "body" in self.types:
            arguments["body"] = await read_body(request, self.types["body"], self.route.most_bytes)
        match result := await self._handler(**arguments):
            case web.StreamResponse():
                return result
            case Sent():
                return json_response(result.value, result.status)
            case None:
                return web.Response(status=self._status)
            case _:
                return json_response(result, self._status)


def endpoints_of(routes: object) -> list[Endpoint]:
    methods = {name: member for name, member in vars(type(routes)).items() if inspect.isfunction(member)}
    return [Endpoint(getattr(routes, name)) for name, method in methods.items() if "route" in vars(method)]
