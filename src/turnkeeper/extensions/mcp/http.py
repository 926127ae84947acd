"""A server behind a URL."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from yarl import URL

from turnkeeper.config.settings.mcp import McpSettings
from turnkeeper.host.http import proxy_for
from turnkeeper.models.sse import MOST_LINE_BYTES

_CURES = dict.fromkeys((401, 403), "Check the key in headers") | dict.fromkeys((404, 405), "Check url")


class HttpLink:
    modes = ("auto",)
    is_over = False  # only a request can tell

    def __init__(self, settings: McpSettings, environment: Mapping[str, str]) -> None:
        self.trouble: str | None = None  # the latest response's status, which the SDK's errors leave out
        self._settings, self._environment = settings, environment

    @contextlib.asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        url = self._settings.url.strip()
        client = httpx2.AsyncClient(
            headers={name: value.strip() for name, value in self._settings.headers.items()},
            timeout=httpx2.Timeout(None, connect=self._settings.connect_seconds),
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"response": [self._note]},
            proxy=proxy_for(URL(url), self._environment),
            trust_env=False,
        )
        transport = streamable_http_client(
            url, http_client=client, max_sse_event_size=MOST_LINE_BYTES, keep_open_on_network_error=True
        )
        async with client, transport as streams:
            yield streams

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            status = response.status_code
            self.trouble = f"it answered HTTP {status}. {_CURES.get(status, '')}" if response.is_error else None
