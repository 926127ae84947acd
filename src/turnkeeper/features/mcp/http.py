"""A server behind a URL."""

import contextlib
import json
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from msgspec import Struct

from turnkeeper.features.mcp.settings import McpSettings
from turnkeeper.models.sse import MOST_LINE_BYTES
from turnkeeper.system.http import httpx_options

_ADVICE = dict.fromkeys((401, 403), "Check the key in headers") | dict.fromkeys((404, 405), "Check url")
_READABLE = ("application/json", "text/event-stream")
_MAY_HAVE_RUN = (303, 408, 499)  # unlike the other 3xx and 4xx statuses, these can come after the call ran


class Exchange(Struct):
    """The HTTP statuses that one task's requests received. The SDK's errors do not include them."""

    status: int | None = None  # of the latest response
    is_readable: bool = False  # that response can hold the server's own answer
    may_have_run: bool = False  # at least one response was not a refusal

    @classmethod
    def begin(cls) -> "Exchange":
        """Start a record for this task. The SDK sends each request in its caller's context, so calls stay separate."""
        _exchange.set(exchange := cls())
        return exchange


_exchange: ContextVar[Exchange] = ContextVar("exchange")


class HttpLink:
    modes = ("auto",)
    is_over = False  # only a request can show that an HTTP server is gone

    def __init__(self, settings: McpSettings, environment: Mapping[str, str]) -> None:
        self._settings, self._environment = settings, environment

    @property
    def trouble(self) -> str | None:
        status = _exchange.get(Exchange()).status
        return f"it answered HTTP {status}. {_ADVICE.get(status, '')}" if status and status >= 400 else None

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        url = self._settings.url.strip()
        try:
            route = httpx_options(url, self._environment)
        except OSError as error:
            raise ValueError(error.strerror) from None
        client = httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self._settings.headers.items()},
            timeout=httpx2.Timeout(None, connect=self._settings.connect_seconds),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [_record]},
            **route,
        )
        transport = streamable_http_client(
            url, http_client=client, max_sse_event_size=MOST_LINE_BYTES, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams


async def _record(response: httpx2.Response) -> None:
    request, status = response.request, response.status_code
    if request.method == "POST" and json.loads(await request.aread()).keys() >= {"id", "method"}:
        exchange = _exchange.get(Exchange())
        exchange.status = status
        exchange.is_readable = status == 200 and response.headers.get("Content-Type", "").lower().startswith(_READABLE)
        exchange.may_have_run |= not 300 <= status < 500 or status in _MAY_HAVE_RUN
