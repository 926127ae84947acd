"""The listening socket, and what every request passes through."""

import asyncio
import contextlib
import functools
import ipaddress
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from aiohttp import web

from turnkeeper.config.settings.gateway import ServerSettings
from turnkeeper.core.errors import ConfigError, NotAllowedError, TurnkeeperError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.gateway import links
from turnkeeper.gateway.http.errors import ApiError, Error, Problem, as_api_error, json_response
from turnkeeper.gateway.http.inputs import MOST_BYTES
from turnkeeper.gateway.http.routes import Endpoint, endpoints_of
from turnkeeper.gateway.keyring import Keyring
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service

log = logging.getLogger(__name__)
_A_MEMBERS_SHARE = 0.1  # of `max_streams`


class Api:
    def __init__(
        self, settings: ServerSettings, keyring: Keyring, scanner: Scanner, service_of: Callable[[str], Service]
    ) -> None:
        """`service_of` gives the service that acts as a user."""
        self.endpoints: list[Endpoint] = []
        self.url = ""
        self.ready = asyncio.Event()
        self.keyring, self._service_of = keyring, service_of
        self.streams = 0
        self._streams_of = Counter[str]()
        self._settings = settings
        self._scanner = scanner
        self._allowed_hosts = {_host_name(host) for host in settings.allowed_hosts}
        self._allowed_hosts |= {urlsplit(settings.public_url).hostname or "localhost"}
        self._checks_host = _is_loopback(settings.host)
        self._runner: web.AppRunner | None = None

    def add(self, *routes: object) -> None:
        self.endpoints += (endpoint for one in routes for endpoint in endpoints_of(one))

    async def start(self) -> None:
        app = web.Application(client_max_size=MOST_BYTES)
        for endpoint in self.endpoints:
            path = re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", endpoint.route.path)  # aiohttp's default refuses braces.
            handle = functools.partial(self._handle, endpoint)
            app.router.add_route(endpoint.route.method, path, handle)
            if endpoint.route.public and endpoint.route.method == "GET":  # Uptime monitors send HEAD.
                app.router.add_route("HEAD", path, handle)
        app.router.add_route("*", "/{rest:.*}", functools.partial(self._handle, None))
        # Cancelling a handler is how we learn that its caller has left.
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await self._runner.setup()
        host, port = self._settings.host, self._settings.port
        try:
            await web.TCPSite(self._runner, host, port, backlog=2048).start()
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ConfigError(f"Cannot listen on {host}:{port}: {cause}. Change [server] host or port.") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._runner.addresses[0][1]}"

    async def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()

    def has_the_operator_key(self, request: web.Request) -> bool:
        return self.keyring.is_the_owners(_key_in(request))

    async def service_for(self, request: web.Request) -> Service | None:
        """The service that acts as the holder of the request's key, if that key is valid."""
        user = await self.keyring.user_of(_key_in(request))
        return self._service_of(user) if user else None

    @contextlib.contextmanager
    def stream(self, who: Principal) -> Iterator[None]:
        """Count a stream or a long poll against `max_streams`, and refuse it if the limit is reached."""
        most, message = self._settings.max_streams, None
        if self.streams >= most:
            message = f"{self.streams} streams and long polls are open. Close some, or raise [server] max_streams."
        elif not who.is_admin and (own := self._streams_of[who.user]) >= most * _A_MEMBERS_SHARE:
            message = f"You have {own} streams and long polls open. Close some."
        if message:
            raise ApiError(429, "too_many_streams", message, {"Retry-After": "1"})
        self.streams += 1
        self._streams_of[who.user] += 1
        try:
            yield
        finally:
            self.streams -= 1
            self._streams_of[who.user] -= 1
            if not self._streams_of[who.user]:
                del self._streams_of[who.user]

    async def _handle(self, endpoint: Endpoint | None, request: web.Request) -> web.StreamResponse:
        try:
            self._check_host(request)
            await self.ready.wait()
            if endpoint and endpoint.route.public:
                return await endpoint.respond(request, None)
            if endpoint and endpoint.route.takes_links and "signature" in request.query:
                return await endpoint.respond(request, self._service_for_link(request))
            if (service := await self.service_for(request)) is None:
                is_given = bool(_key_in(request))
                message = (
                    "That key is wrong, or has been revoked."
                    if is_given
                    else "Send an API key as `Authorization: Bearer KEY`."
                )
                raise ApiError(401, "unauthorized", message, {"WWW-Authenticate": "Bearer"})
            if endpoint is None:
                raise self._unrouted(request)
            if endpoint.is_for_admins and not service.principal.is_admin:
                raise NotAllowedError("Only an admin can use this route.")
            if request.method == "DELETE":  # It may revoke its own key, and is never a stream.
                return await endpoint.respond(request, service)
            with self.keyring.in_use(_key_in(request), functools.partial(_cut_off, request)):
                return await endpoint.respond(request, service)
        except TurnkeeperError as error:
            refusal = as_api_error(error)
        except ConnectionError:  # The client has disconnected.
            return web.Response(status=499)
        except Exception:
            log.exception("%s %s met a bug", request.method, one_line(request.path))
            refusal = ApiError(500, "internal_error", "Turnkeeper hit a bug of its own. The log has the details.")
        problem = Problem(refusal.code, self._scanner.mask(one_line(str(refusal), 2000)))
        return json_response(Error(problem), refusal.status, refusal.headers)

    def _service_for_link(self, request: web.Request) -> Service:
        service = self._service_of(OWNER)
        if not links.is_valid(self.keyring.owners_key, request.path, request.query, service.engine.clock.now()):
            raise ApiError(401, "unauthorized", "That link is wrong, or has expired.", {"WWW-Authenticate": "Bearer"})
        return service

    def _check_host(self, request: web.Request) -> None:
        # A web page can point its own name at 127.0.0.1, but it cannot choose the Host that the browser sends.
        if self._checks_host:
            host = _host_name(request.headers.get("Host", "localhost"))
            if host != "127.0.0.1" and not _is_loopback(host) and host not in self._allowed_hosts:
                raise ApiError(403, "forbidden_host", f"The host {host} is not in [server] allowed_hosts.")

    def _unrouted(self, request: web.Request) -> ApiError:
        path, routes = request.rel_url.raw_path, (endpoint.route for endpoint in self.endpoints)
        matching = [route for route in routes if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", route.path), path)]
        if methods := ", ".join(route.method for route in matching):
            return ApiError(405, "method_not_allowed", f"This route takes {methods}.", {"Allow": methods})
        return ApiError(404, "not_found", "There is no such route. /openapi.json lists them.")


def _key_in(request: web.Request) -> str:
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def _cut_off(request: web.Request) -> None:
    if request.transport:
        request.transport.abort()


def _host_name(host: str) -> str:
    """Normalise the value of a Host header, and drop its port."""
    return (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower().rstrip(".")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
