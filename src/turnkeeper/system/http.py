"""All outgoing HTTP: the proxy and the certificates that the environment names, and helpers that clients share."""

import asyncio
import contextlib
import email.utils
import functools
import ipaddress
import math
import socket
import ssl
import time
import urllib.request
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp import ClientRequest, ClientTimeout
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from yarl import URL

_SOCKS = {"socks": "socks5", "socks5": "socks5", "socks5h": "socks5", "socks4": "socks4", "socks4a": "socks4"}
_SOCKS_PORT = 1080


def open_session(environment: Mapping[str, str], **options: Any) -> aiohttp.ClientSession:
    """Return a session with no cookies and no limit on connections. `options` are passed to ClientSession."""
    return aiohttp.ClientSession(connector=Connector(environment), cookie_jar=aiohttp.DummyCookieJar(), **options)


class LazySession:
    """A session for an object that is made before the event loop runs."""

    def __init__(self, environment: Mapping[str, str], **options: Any) -> None:
        self._open = functools.partial(open_session, environment, **options)
        self._session: aiohttp.ClientSession | None = None

    def __call__(self) -> aiohttp.ClientSession:
        if self._session is None or self._session.closed:
            self._session = self._open()
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def httpx_options(url: str, environment: Mapping[str, str]) -> dict[str, Any]:
    """Return the same proxy and certificates as options for an httpx client. They hold only for `url`'s host."""
    verify = tls_context(environment) if URL(url).scheme == "https" else None
    return {"proxy": proxy_for(URL(url), environment), "verify": verify or True, "trust_env": False}


class Connector(aiohttp.TCPConnector):
    """Chooses the proxy for each request, including redirects, WebSockets and a library's own calls.

    A proxy that fails is a ClientConnectorError, whose text never holds the proxy's password.
    """

    def __init__(self, environment: Mapping[str, str], **options: Any) -> None:
        super().__init__(limit=0, **options)
        self._environment = environment
        self._proxy_for = functools.lru_cache(64)(lambda origin: proxy_for(origin, environment))

    async def connect(self, req: ClientRequest, traces: list[Trace], timeout: ClientTimeout) -> Connection:
        return await self.connect_by(self.proxy_of(req), req, traces, timeout)

    def proxy_of(self, req: ClientRequest) -> URL | None:
        try:
            proxy = URL(named) if (named := self._proxy_for(req.url.origin())) else None
        except ValueError:
            raise _proxy_failure(req, "the proxy variable holds no valid URL") from None
        if proxy is not None and not (proxy.host and proxy.scheme in ("http", "https", *_SOCKS)):
            raise _proxy_failure(req, "the proxy variable must hold an http, https or socks5 URL")
        return proxy

    async def connect_by(
        self, proxy: URL | None, req: ClientRequest, traces: list[Trace], timeout: ClientTimeout
    ) -> Connection:
        req.update_proxy(proxy, None, None)
        try:
            connection = await super().connect(req, traces, timeout)
        except aiohttp.ClientHttpProxyError as error:
            raise _proxy_failure(req, f"the proxy answered HTTP {error.status}") from None
        except (aiohttp.ClientResponseError, aiohttp.ServerDisconnectedError):  # only a proxy can cause these here
            raise _proxy_failure(req, "the proxy gave no answer in HTTP") from None
        if proxy and proxy.scheme in _SOCKS:  # a tunnel: the request is written as if there were no proxy
            req.update_proxy(None, None, None)
            req.headers.pop("Proxy-Authorization", None)
        return connection

    async def _create_connection(
        self, req: ClientRequest, traces: list[Trace], timeout: ClientTimeout
    ) -> ResponseHandler:
        if req.proxy is None or req.proxy.scheme not in _SOCKS:
            return await super()._create_connection(req, traces, timeout)
        loop, context = asyncio.get_running_loop(), self._get_ssl_context(req)
        try:
            tunnel = await socks_tunnel(req.proxy, req.host, req.port or 0, timeout.sock_connect)
        except OSError as error:
            raise _proxy_failure(req, str(error.strerror)) from None
        name, handler = (req.server_hostname or req.host) if context else None, ResponseHandler(loop)
        try:
            await loop.create_connection(lambda: handler, sock=tunnel, ssl=context, server_hostname=name)
        except OSError as error:
            raise aiohttp.ClientConnectorError(req.connection_key, error) from None
        return handler

    def _get_ssl_context(self, req: ClientRequest) -> ssl.SSLContext | None:
        """Certificates are loaded on first need, as that takes longer than a whole turn with a local model."""
        try:
            return (tls_context(self._environment) if req.is_ssl() else None) or super()._get_ssl_context(req)
        except OSError as error:
            raise aiohttp.ClientConnectorError(req.connection_key, error) from None


async def socks_tunnel(proxy: URL, host: str, port: int, seconds: float | None = None) -> socket.socket:
    """Connect to `host` through a SOCKS proxy, which also resolves the name. Raises OSError."""
    from python_socks import ProxyError
    from python_socks.async_.asyncio import Proxy

    try:
        address = proxy.with_scheme(_SOCKS[proxy.scheme]).with_port(proxy.port or _SOCKS_PORT)
        tunnel: socket.socket = await Proxy.from_url(str(address), rdns=True).connect(host, port, seconds)
    except (ProxyError, OSError, KeyError) as error:
        raise OSError(0, f"the SOCKS proxy failed: {error}") from None
    return tunnel


def _proxy_failure(req: ClientRequest, cause: str) -> aiohttp.ClientProxyConnectionError:
    return aiohttp.ClientProxyConnectionError(req.connection_key._replace(proxy=None), OSError(0, cause))


def tls_context(environment: Mapping[str, str]) -> ssl.SSLContext | None:
    """Trusts SSL_CERT_FILE and SSL_CERT_DIR beside the system's authorities. None if neither is set. Raises OSError."""
    file, folder = (environment.get(name, "").strip() or None for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"))
    return _trusting(file, folder) if file or folder else None


@functools.cache
def _trusting(file: str | None, folders: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_verify_locations(file, folders)
    except OSError as error:
        raise OSError(0, f"SSL_CERT_FILE names {file}, which is no readable file of PEM certificates") from error
    return context


def proxy_for(url: URL, environment: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return (environment.get(name) or environment.get(name.upper(), "")).strip()

    scheme = "https" if url.scheme in ("https", "wss") else "http"
    proxy = setting(f"{scheme}_proxy") or setting("all_proxy")
    if not proxy or _is_this_machine(url.host or "") or _is_exempt(url, setting("no_proxy")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt(url: URL, no_proxy: str) -> bool:
    entries = no_proxy.replace(",", " ").split()
    for entry in entries:
        with contextlib.suppress(ValueError):  # the host or the entry is a name, not an address
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    names = ",".join(entry.removeprefix("*.") for entry in entries)
    return "*" in entries or urllib.request.proxy_bypass_environment(f"{url.host}:{url.port}", {"no": names})  # type: ignore[attr-defined]


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


async def read_at_most(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    """Read the body, but stop once more than `most_bytes` have arrived, so that a caller can tell it is too long."""
    body = bytearray()
    while len(body) <= most_bytes and (chunk := await response.content.read(65_536)):  # inflated as it is read
        body += chunk
    return bytes(body)


def retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif date := email.utils.parsedate_tz(headers.get("Retry-After", "")):
            seconds = email.utils.mktime_tz(date) - time.time()
        else:
            seconds = float(headers.get("Retry-After", ""))
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None


def failure(error: BaseException) -> str:
    """Why a request got no answer, without its URL, which may hold a token."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"no connection to {error.host}: {error.os_error.strerror or type(error.os_error).__name__}"
    return type(error).__name__


def never_left(error: BaseException | None) -> bool:
    """Whether a request failed before any of it was sent."""
    return isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
