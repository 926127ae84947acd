"""How the proxy reaches a host: directly, or through the proxy that this machine itself has to use."""

import asyncio
import base64
import contextlib
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from turnkeeper.sandbox.environment import PROXIES
from turnkeeper.sandbox.hosts import Host, is_public
from turnkeeper.sandbox.relay import Stream

if TYPE_CHECKING:
    import ssl

    from yarl import URL

_TRY_SECONDS = 10  # for each address but the last


class Route(NamedTuple):
    proxy: "URL | None" = None
    takes_whole_urls: bool = False  # plain HTTP is sent to an HTTP proxy untunnelled: many tunnel only to port 443
    tls: "ssl.SSLContext | bool | None" = None  # for the proxy itself

    @property
    def headers(self) -> list[bytes]:
        return self._credentials if self.takes_whole_urls else []

    @property
    def _credentials(self) -> list[bytes]:
        if not (self.proxy and self.proxy.user):
            return []
        pair = f"{self.proxy.user}:{self.proxy.password or ''}".encode()
        return [b"Proxy-Authorization: Basic " + base64.b64encode(pair)]

    async def open(self, host: Host, addresses: list[str]) -> Stream:
        """Connect to `host`. An upstream proxy is sent the name, as many filter by name. Raises OSError."""
        if self.proxy is None:
            return await _first_to_answer(addresses, host.port or 0)
        if self.proxy.scheme.startswith("socks"):
            from turnkeeper.system.http import socks_tunnel

            tunnel = await socks_tunnel(self.proxy, host.name, host.port or 0)
            return Stream(*await asyncio.open_connection(sock=tunnel))
        stream = Stream(*await asyncio.open_connection(self.proxy.host, self.proxy.port, ssl=self.tls))
        try:
            if not self.takes_whole_urls:
                await self._tunnel(stream, host)
        except BaseException:
            stream.writer.transport.abort()
            raise
        return stream

    async def _tunnel(self, stream: Stream, host: Host) -> None:
        stream.write_head(f"CONNECT {host} HTTP/1.1".encode(), f"Host: {host}".encode(), *self._credentials)
        status = (await stream.read_head())[0].partition(b" ")[2][:3].decode(errors="replace")
        if status != "200":
            raise OSError(0, f"this machine's proxy answered HTTP {status}")


def route_to(host: Host, environment: Mapping[str, str], *, is_a_tunnel: bool) -> Route:
    """Choose the route to `host` from the proxy variables in `environment`. Raises OSError."""
    if not any(name.lower() in PROXIES for name in environment):
        return Route()
    from yarl import URL

    from turnkeeper.system.http import proxy_for, tls_context

    try:
        named = proxy_for(URL(f"{'https' if is_a_tunnel else 'http'}://{host}"), environment)
        proxy = URL(named) if named else None
    except ValueError:
        raise OSError(0, "this machine's proxy variable holds no valid URL") from None
    if proxy is None:
        return Route()
    tls = (tls_context(environment) or True) if proxy.scheme == "https" else None
    return Route(proxy, not is_a_tunnel and proxy.scheme.startswith("http"), tls)


async def addresses_of(host: Host, *, must_resolve: bool) -> list[str]:
    """Resolve `host`, IPv4 first. `must_resolve` is off behind a proxy, where often only the proxy can resolve."""
    if host.name == "localhost":
        return ["127.0.0.1", "::1"]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    except OSError:
        if must_resolve:
            raise
        return []
    return sorted(dict.fromkeys(str(one[4][0]) for one in found), key=lambda address: ":" in address)


def is_open_to_all(place: Host) -> bool:
    """Whether the address is public and not this machine's own, where only a firewall may protect the services."""
    if not is_public(place.name):
        return False
    try:
        with socket.socket(socket.AF_INET6 if ":" in place.name else socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect((place.name, 9))  # this only chooses a route, and sends nothing
            return bool(probe.getsockname()[0] != place.name)
    except OSError:  # this machine has no route there, but an upstream proxy may have one
        return True


async def _first_to_answer(addresses: list[str], port: int) -> Stream:
    *others, last = addresses
    for address in others:
        with contextlib.suppress(OSError):
            async with asyncio.timeout(_TRY_SECONDS):
                return Stream(*await asyncio.open_connection(address, port))
    return Stream(*await asyncio.open_connection(last, port))
