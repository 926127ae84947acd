"""One request over HTTP, under deadlines on progress. Importing this imports aiohttp."""

import asyncio
from collections.abc import Callable, Mapping

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import HttpProcessingError
from yarl import URL

from turnkeeper.config.settings import ModelSettings
from turnkeeper.core.replies import ModelErrorKind, Reply
from turnkeeper.models.errors import MOST_ERROR_BYTES, ModelCallError, classify, protocol_error
from turnkeeper.models.wire import Reader
from turnkeeper.system.http import never_left, open_session, retry_after

_CONNECT_SECONDS = 30
_PIECE = 1 << 20
_ERROR_BODY_SECONDS = 5
_AFTER_FINISH_SECONDS = 2  # for the usage and the end marker
_AFTER_END_SECONDS = 0.05  # for the end of the body, without which the connection cannot be used again
_BROKEN = (aiohttp.ClientError, HttpProcessingError, OSError, UnicodeError)  # IDNA raises the last for a bad host


class Body(aiohttp.Payload):
    """Frees its bytes once they are sent, because a request may stay open for minutes, and thousands at once."""

    _autoclose = True

    def __init__(self, data: bytes) -> None:
        super().__init__(data, content_type="application/json")
        self._size = len(data)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        data, self._value = self._value, b""
        for start in range(0, len(data), _PIECE):  # Copying megabytes into the socket's buffer would hold the loop.
            await writer.write(data[start : start + _PIECE])


class HttpTransport:
    """The connections to one URL."""

    def __init__(self, url: str, settings: ModelSettings, environment: Mapping[str, str]) -> None:
        self._url = URL(url)
        self._settings = settings
        self._session = open_session(environment, timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS))

    async def exchange(
        self, headers: Mapping[str, str], body: Body, reader: Reader, on_text: Callable[[str], None]
    ) -> Reply:
        """Send one request and read its reply. Raises ModelCallError."""
        response, trouble, reader.was_sent = None, None, True
        deadline = asyncio.timeout(self._settings.first_byte_seconds)
        try:
            async with deadline:
                response = await self._session.post(self._url, data=body, headers=headers, allow_redirects=False)
                reader.see_head(response.status, response.headers)
                if response.status < 300:
                    _avoid_reuse_if_llama_cpp(response)
                    await self._read(response.content, reader, on_text, deadline)
            if response.status >= 300:
                raise await _refusal(response, reader)
        except _BROKEN as error:
            reader.was_sent = not never_left(error)
            trouble = self._stall(reader) if deadline.expired() else f"failed: {str(error) or type(error).__name__}"
        finally:
            if response is not None:
                response.close()  # a body that was read to its end has already given its connection back
        if trouble is None or reader.complete:
            if text := reader.end():
                on_text(text)
            if reader.complete:
                return reader.reply()
        subject = f"The request to {self._url.host_port_subcomponent}"
        if response and not trouble and not reader.progress and response.content_type in ("text/html", "text/plain"):
            raise protocol_error(f"{subject} got {response.content_type}, not a reply. Check base_url.")
        kind = ModelErrorKind.CUT if reader.progress else ModelErrorKind.UNAVAILABLE
        raise ModelCallError(kind, f"{subject} {trouble or 'ended before the reply did.'}")

    async def _read(
        self, content: aiohttp.StreamReader, reader: Reader, on_text: Callable[[str], None], deadline: asyncio.Timeout
    ) -> None:
        seen = (0, False, False)
        while read := await content.readany():
            if text := reader.feed(read):
                on_text(text)
            if content.at_eof():
                return
            if seen != (seen := (reader.progress, reader.finish is not None, reader.ended)):
                _postpone(deadline, self._idle_limit(reader))
                if not text:
                    on_text("")

    def _idle_limit(self, reader: Reader) -> float:
        if reader.ended:
            return _AFTER_END_SECONDS
        idle = self._settings.idle_seconds
        return idle if reader.finish is None else min(idle, _AFTER_FINISH_SECONDS)

    def _stall(self, reader: Reader) -> str:
        if reader.progress:
            return f"made no progress for {self._settings.idle_seconds:g} s (idle_seconds)."
        return f"gave no output within {self._settings.first_byte_seconds:g} s (first_byte_seconds)."

    async def close(self) -> None:
        await self._session.close()


async def answers_ok(url: str) -> bool:
    """Whether a GET of a loopback URL gives 200."""
    try:
        async with aiohttp.request("GET", url, allow_redirects=False, timeout=aiohttp.ClientTimeout(5)) as response:
            return response.status == 200
    except _BROKEN:
        return False


def _avoid_reuse_if_llama_cpp(response: aiohttp.ClientResponse) -> None:
    """llama.cpp promises keep-alive and hangs up just after each stream, so a quick next request would be lost."""
    connection = response.connection
    if response.headers.get("Server") == "llama.cpp" and connection is not None and connection.protocol is not None:
        connection.protocol.force_close()


def _postpone(deadline: asyncio.Timeout, seconds: float) -> None:
    """Move the deadline, with 5% of slack so that a new timer is needed only every few seconds, not for each read."""
    due = asyncio.get_running_loop().time() + seconds
    latest = due + seconds / 20
    if not due <= (deadline.when() or 0) <= latest:
        deadline.reschedule(latest)


async def _refusal(response: aiohttp.ClientResponse, reader: Reader) -> ModelCallError:
    if response.status < 400:
        where = response.headers.get("Location", "elsewhere")
        message = f"HTTP {response.status}: redirected to {where}, which is not followed. Check base_url."
        return ModelCallError(ModelErrorKind.REJECTED, message, status=response.status)
    body = b""
    try:
        async with asyncio.timeout(_ERROR_BODY_SECONDS):
            while len(body) < MOST_ERROR_BYTES and (read := await response.content.readany()):
                body += read
    except _BROKEN:
        body = body or b"the body of the error did not arrive"
    reader.see_refusal(body)
    return classify(body, response.status, retry_after(response.headers), response.headers)
