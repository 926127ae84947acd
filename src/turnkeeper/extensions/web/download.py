"""One request, of whose body only so much is read. Importing this imports aiohttp."""

import socket
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError
from msgspec import Struct
from yarl import URL

from turnkeeper.core.text import one_line
from turnkeeper.host.http import proxy_for, read_at_most
from turnkeeper.tools.protocol import ToolError

# Sites refuse a client that does not name itself in this form.
_USUAL_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; turnkeeper)"}


class Download(Struct, frozen=True):
    url: str  # after redirects
    status: int
    content_type: str  # the whole header
    body: bytes
    is_whole: bool


class Reach(Struct, frozen=True):
    """Where connections may go."""

    admits: Callable[[str], bool] | None = None  # by address; None is anywhere
    environment: Mapping[str, str] = {}  # names a proxy. It would resolve names unseen, so it is not used with `admits`


async def download(method: str, url: str, reach: Reach, most_bytes: int, **options: Any) -> Download:
    """`options` are those of an aiohttp request. Raises ToolError. The caller sets the deadline."""
    refused: list[str] = []

    def open_socket(target: aiohttp.AddrInfoType) -> socket.socket:
        """Every connection starts here, so no spelling, redirect or second DNS answer gets around the check."""
        family, kind, protocol, _, (address, *_) = target
        if reach.admits and not reach.admits(address):
            refused.append(address)
            raise PermissionError
        return socket.socket(family, kind, protocol)

    connector, no_limit = aiohttp.TCPConnector(socket_factory=open_socket), aiohttp.ClientTimeout()
    try:
        async with aiohttp.ClientSession(connector=connector, headers=_USUAL_HEADERS, timeout=no_limit) as session:
            proxy = None if reach.admits else proxy_for(URL(url), reach.environment)
            async with session.request(method, url, proxy=proxy, max_field_size=65_536, **options) as response:
                return await _read(response, most_bytes)
    except (aiohttp.ClientError, HttpProcessingError, OSError, ValueError) as error:
        raise ToolError(_explained(error, refused)) from None


async def _read(response: aiohttp.ClientResponse, most_bytes: int) -> Download:
    body, kind = await read_at_most(response, most_bytes), response.headers.get("Content-Type", "")
    return Download(str(response.url), response.status, kind, body[:most_bytes], len(body) <= most_bytes)


def _explained(error: Exception, refused: list[str]) -> str:
    match error:
        case aiohttp.ClientConnectorDNSError():
            return f"The name {one_line(error.host)} cannot be resolved."
        case aiohttp.ClientConnectorError() if refused:
            return f"Refused: {refused[-1]} is a private or local address. The user can set allow_private in [web]."
        case aiohttp.TooManyRedirects():
            return "It redirects too often."
        case aiohttp.RedirectClientError():
            return "It redirects to something that is not a valid http or https URL."
        case aiohttp.NonHttpUrlClientError() | ValueError() if not isinstance(error, OSError):
            return "That is not a valid http or https URL."
        case aiohttp.ClientResponseError():  # its own text holds the proxy's URL, password and all
            return f"The request failed: {one_line(error.message)}"
        case _:
            return f"The request failed: {one_line(str(error)) or type(error).__name__}"
