"""One HTTP request, with a limit on how much of the body is read. Importing this module imports aiohttp."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

import aiohttp
from aiohttp import ClientTimeout
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from aiohttp.tracing import Trace
from msgspec import Struct

from turnkeeper.core.files import shown_size
from turnkeeper.core.text import one_line
from turnkeeper.media.documents import FORMAT_BYTES, format_of
from turnkeeper.media.kinds import extension_of
from turnkeeper.media.messages import Format
from turnkeeper.system.http import Connector, read_at_most
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.protocol import ToolError

# Sites refuse a client that does not name itself in this form.
_USUAL_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; turnkeeper)"}


class Download(Struct, frozen=True):
    url: str  # after redirects
    status: int
    content_type: str  # the whole header
    body: bytes
    is_whole: bool
    format: Format | None = None  # of an image or a document, whose body is in the spool


class Spool(Struct, frozen=True):
    """Where an image or a document goes. A part of one cannot be read, so a larger one is refused."""

    file: BinaryIO
    most_bytes: int


class Reach(Struct, frozen=True):
    """Where connections may go."""

    admits: Callable[[str, int], bool] | None = None  # by address and port; None is anywhere
    environment: Mapping[str, str] = {}  # names the proxy, and the certificates to trust


class _Guarded(Connector):
    """Reaches only admitted addresses. No spelling, redirect or second DNS answer gets around the check."""

    def __init__(self, admits: Callable[[str, int], bool], environment: Mapping[str, str]) -> None:
        # No connection is reused, since two names may be sent to one address.
        super().__init__(environment, socket_factory=self._open_socket, force_close=True)
        self._admits, self._is_direct = admits, True
        self.refused: list[str] = []

    async def connect(self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: ClientTimeout) -> Connection:
        proxy = self.proxy_of(req)
        self._is_direct = proxy is None  # the user chose the proxy, so it may be at a private address
        if proxy:  # the proxy gets the checked address, since it might resolve the name differently
            req.server_hostname, req.url = req.host, req.url.with_host(await self._admitted_address(req))
        return await self.connect_by(proxy, req, traces, timeout)

    async def _admitted_address(self, req: aiohttp.ClientRequest) -> str:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(req.host, req.port, type=socket.SOCK_STREAM)
        except OSError:
            raise ToolError(
                f"The name {one_line(req.host)} cannot be resolved here, so its address cannot be checked. "
                "The user can set allow_private in [web], which leaves names to the proxy."
            ) from None
        addresses = sorted((str(target[4][0]) for target in found), key=lambda address: ":" in address)  # IPv4 first
        for address in (address for address in addresses if self._admits(address, req.port or 0)):
            return address
        raise ToolError(_refusal(addresses[0]))

    def _open_socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (address, port, *_) = target
        if self._is_direct and not self._admits(address, port):
            self.refused.append(address)
            raise PermissionError
        return socket.socket(family, kind, protocol)


async def download(
    method: str, url: str, reach: Reach, most_bytes: int, spool: Spool | None = None, **options: Any
) -> Download:
    """Make a request, passing `options` to aiohttp. Raises ToolError. The caller sets the deadline."""
    connector = _Guarded(reach.admits, reach.environment) if reach.admits else Connector(reach.environment)
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers=_USUAL_HEADERS, timeout=ClientTimeout()) as session,
            session.request(method, url, max_field_size=65_536, **options) as response,
        ):
            body, kind = await read_at_most(response, FORMAT_BYTES), response.headers.get("Content-Type", "")
            if spool and response.status < 300 and (found := _format(body, response)):
                await _save(body, response, spool)
                return Download(str(response.url), response.status, kind, b"", is_whole=True, format=found)
            body += await read_at_most(response, most_bytes - len(body))
            return Download(str(response.url), response.status, kind, body[:most_bytes], len(body) <= most_bytes)
    except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
        raise ToolError(_explained(error, connector.refused if isinstance(connector, _Guarded) else [])) from None


def _format(head: bytes, response: aiohttp.ClientResponse) -> Format | None:
    return format_of(head, response.url.name) or format_of(head, extension_of(response.content_type))


async def _save(chunk: bytes, response: aiohttp.ClientResponse, spool: Spool) -> None:
    length = 0
    while chunk:
        length += len(chunk)
        if max(length, response.content_length or 0) > spool.most_bytes:
            raise ToolError(f"It is larger than {shown_size(spool.most_bytes)}, which is max_document_bytes in [web].")
        await in_thread(spool.file.write, chunk)
        chunk = await read_at_most(response, 262_144)


def _refusal(address: str) -> str:
    return f"Refused: {address} is a private or local address. The user can set allow_private in [web]."


def _explained(error: Exception, refused: list[str]) -> str:
    match error:
        case aiohttp.ClientConnectorDNSError():
            return f"The name {one_line(error.host)} cannot be resolved."
        case aiohttp.ClientConnectorError() if refused:
            return _refusal(refused[-1])
        case aiohttp.TooManyRedirects():
            return "It redirects too often."
        case aiohttp.RedirectClientError():
            return "It redirects to something that is not a valid http or https URL."
        case aiohttp.NonHttpUrlClientError() | ValueError() if not isinstance(error, OSError):
            return "That is not a valid http or https URL."
        case aiohttp.ClientResponseError():
            return f"The request failed: {one_line(error.message)}"
        case _:
            return f"The request failed: {one_line(str(error)) or type(error).__name__}"
