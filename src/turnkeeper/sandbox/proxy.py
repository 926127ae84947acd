"""The only way out of the sandbox: an HTTP proxy that connects only to allowed hosts."""

import asyncio
import contextlib
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from turnkeeper.core.text import one_line
from turnkeeper.sandbox import hosts
from turnkeeper.sandbox.hosts import Host
from turnkeeper.sandbox.relay import Stream, closing, relay
from turnkeeper.sandbox.routes import Route, addresses_of, is_open_to_all, route_to

_REQUEST_LINE = re.compile(rb"([A-Z-]+) (\S+) (HTTP/1\.[01])")
_FOR_THE_PROXY = (b"host:", b"connection:", b"keep-alive:", b"proxy-")
_CONNECT_SECONDS = 30
_MOST_NOTES = 20


class _RefusedError(Exception):
    def __init__(self, status: str, why: str) -> None:
        super().__init__(why)
        self.status = status


class Proxy:
    """One session's proxy. `listed` holds the hosts in the settings. `environment` may name an upstream proxy.

    With `any_public`, it also connects to every other host that has a public address, and with `any_host` to all.
    """

    def __init__(
        self, listed: list[Host], environment: Mapping[str, str], *, any_public: bool = False, any_host: bool = False
    ) -> None:
        self._any_public, self._any_host = any_public, any_host
        self.approved: list[Host] = []
        self.connections = 0
        self._listed, self._environment = listed, environment
        self._refused: dict[Host, None] = {}
        self._failures: dict[str, None] = {}

    def allows(self, host: Host) -> bool:
        return self._any_host or any(pattern.covers(host) for pattern in (*self._listed, *self.approved))

    @property
    def local_ports(self) -> set[int]:
        """The ports of the allowed services on this machine."""
        return {host.port for host in (*self._listed, *self.approved) if host.port and host.name in hosts.LOCALHOST}

    def refuse(self, host: Host) -> None:
        if len(self._refused) < _MOST_NOTES:
            self._refused[host._replace(port=None) if host.port in (80, 443) and not host.address else host] = None

    def take_refusals(self) -> tuple[list[Host], list[str]]:
        """Return and clear the refused hosts, and the reasons why allowed hosts could not be reached."""
        refused, failures, self._refused, self._failures = self._refused, self._failures, {}, {}
        return list(refused), list(failures)

    async def serve(self, client: Stream) -> None:
        line, *headers = await client.read_head()
        try:
            await self._serve(client, line, headers)
        except _RefusedError as error:
            body = f"{error}\n".encode()
            head = f"HTTP/1.1 {error.status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
            client.writer.write(f"{head}Connection: close\r\n\r\n".encode() + body)

    async def forward(self, port: int, client: Stream) -> None:
        """Relay a connection from the sandbox's loopback to the same port on the machine's loopback."""
        with contextlib.suppress(_RefusedError):
            _, server = await self._connect(Host("localhost", port), is_a_tunnel=True)
            async with closing(server):
                await relay(client, server)

    async def _serve(self, client: Stream, line: bytes, headers: list[bytes]) -> None:
        method, target, version = found.groups() if (found := _REQUEST_LINE.fullmatch(line)) else (b"", b"", b"")
        is_a_tunnel = method == b"CONNECT"
        host, path = _destination(target, is_a_tunnel=is_a_tunnel)
        route, server = await self._connect(host, is_a_tunnel=is_a_tunnel)
        async with closing(server):
            if is_a_tunnel:
                client.write_head(b"HTTP/1.1 200 Connection established")
                await relay(client, server)
                return
            authority = str(host._replace(port=None) if host.port == 80 else host).encode()
            whole = b"http://" + authority + path if route.takes_whole_urls else path
            # Serve one request per connection, because the client's next request may be for another host.
            own = [b"Host: " + authority, *route.headers, _connection(headers)]
            server.write_head(b" ".join([method, whole, version]), *own, *_end_to_end(headers))
            await relay(client, server, before_the_reply=_relay_head(server, client))

    async def _connect(self, host: Host, *, is_a_tunnel: bool) -> tuple[Route, Stream]:
        """Connect to an allowed host. Other names are not even resolved, because a DNS query can leak data."""
        is_allowed = self.allows(host)
        if not is_allowed and (host.is_loopback or not self._any_public):
            self.refuse(host)
            raise _RefusedError("403 Blocked by the sandbox", f"The sandbox does not allow {host}.")
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                route = route_to(host, self._environment, is_a_tunnel=is_a_tunnel)
                found = await addresses_of(host, must_resolve=route.proxy is None or not is_allowed)
                if found and not (found := self._admitted(host, found)):
                    raise _RefusedError("403 Blocked by the sandbox", f"{host.name} leads to a private address.")
                self.connections += 1
                if not is_allowed:  # An upstream proxy gets the checked address: it might resolve the name otherwise.
                    route = route._replace(takes_whole_urls=False)
                return route, await route.open(host if is_allowed else Host(found[0], host.port), found)
        except (OSError, EOFError) as error:
            cause = error.strerror or str(error) or "timed out" if isinstance(error, OSError) else "its proxy hung up"
            why = f"{host} is allowed, but was not reached: {one_line(cause)}."
            self._failures |= {why: None} if len(self._failures) < _MOST_NOTES else {}
            raise _RefusedError("502 Bad Gateway", why) from None

    def _admitted(self, host: Host, addresses: list[str]) -> list[str]:
        """Keep public addresses, and private ones that the user allowed: a name's owner can point it anywhere."""
        is_named = any(one.name == host.name and one.covers(host) for one in self._listed)
        places = [Host(address, host.port) for address in addresses]
        vouched_for = [one for one in places if is_named and not (one.address and one.address.is_link_local)]
        kept = [place.name for place in places if self.allows(place) or is_open_to_all(place) or place in vouched_for]
        if not kept:
            self.refuse(places[0])
        return kept


def _destination(target: bytes, *, is_a_tunnel: bool) -> tuple[Host, bytes]:
    with contextlib.suppress(ValueError):
        url = urlsplit(f"//{target.decode()}" if is_a_tunnel else target.decode())
        if url.hostname and "*" not in url.hostname and (url.port if is_a_tunnel else url.scheme == "http"):
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            return hosts.parse(str(Host(url.hostname, url.port or 80))), path.encode()
    raise _RefusedError("400 Bad Request", "The sandbox's proxy takes CONNECT HOST:PORT, or a whole http URL.")


def _end_to_end(headers: list[bytes]) -> list[bytes]:
    return [header for header in headers if not header.lower().startswith(_FOR_THE_PROXY)]


def _connection(headers: list[bytes]) -> bytes:
    upgrades = any(header.lower().startswith(b"upgrade:") for header in headers)
    return b"Connection: upgrade, close" if upgrades else b"Connection: close"


async def _relay_head(server: Stream, client: Stream) -> None:
    """Relay the head of the response, with `Connection: close` whatever the server sent."""
    while True:
        line, *headers = await server.read_head()
        status = line.partition(b" ")[2][:3]
        is_interim = status.startswith(b"1")
        client.write_head(line, *(headers if is_interim else [*_end_to_end(headers), b"Connection: close"]))
        if not is_interim or status == b"101":
            return
