"""Server-sent events. Each write waits for the client to keep up, so a slow client costs no memory."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping

import msgspec
from aiohttp import web

STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_PING_SECONDS = 15  # Proxies close a connection that stays silent for long.


def frame(data: object, name: str | None = None, event_id: str | None = None) -> bytes:
    head = (f"id: {event_id}\n" if event_id else "") + (f"event: {name}\n" if name else "")
    return b"%bdata: %b\n\n" % (head.encode(), msgspec.json.encode(data))


@contextlib.asynccontextmanager
async def event_stream(
    request: web.Request, headers: Mapping[str, str] | None = None
) -> AsyncIterator[web.StreamResponse]:
    response = web.StreamResponse(headers={**STREAM_HEADERS, **(headers or {})})
    await response.prepare(request)
    loop = asyncio.get_running_loop()
    pinging: asyncio.Task[None] | None = None

    def start_pinging() -> None:  # Most streams end before the first ping, so the task is made late.
        nonlocal pinging
        pinging = loop.create_task(_ping(response))

    timer = loop.call_later(_PING_SECONDS, start_pinging)
    try:
        yield response
    finally:
        timer.cancel()
        if pinging:
            pinging.cancel()


async def _ping(response: web.StreamResponse) -> None:
    with contextlib.suppress(ConnectionError):
        while True:
            await response.write(b": ping\n\n")
            await asyncio.sleep(_PING_SECONDS)
