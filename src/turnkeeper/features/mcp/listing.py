"""A server's list of tools, kept up to date for the length of one connection."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Callable, Iterator
from typing import Any

from mcp import Client, MCPError, types
from mcp.client import MCPMessage, NotificationFilter, SendNext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from msgspec import Struct

from turnkeeper.core.backoff import backoff
from turnkeeper.features.mcp.repairs import repaired_page

log = logging.getLogger(__name__)
_MOST_PAGES = 100
_CATCH_UP_SECONDS = 2


def pauses() -> Iterator[float]:
    """The seconds to wait between attempts to reach a server."""
    return (backoff(failures, first=0.5, longest=60) for failures in itertools.count(1))


class Listing(Struct, frozen=True):
    tools: tuple[types.Tool, ...]
    instructions: str
    nameless: int  # how many tools were skipped


class Lister:
    """Fetches and publishes the list. The client that is passed to these methods must use `self.middleware`."""

    def __init__(self, seconds: float, publish: Callable[[Listing], None]) -> None:
        self.middleware = (self._repair, NotificationFilter(self._notice))
        self._seconds, self._publish = seconds, publish
        self._stale, self._fetching = asyncio.Event(), asyncio.Lock()
        self._nameless = 0

    async def fetch(self, client: Client) -> None:
        async with self._fetching:
            await self._fetch(client)

    async def catch_up(self, client: Client) -> None:
        """Refresh a list that a call has changed, so that the model's next step has the new tools. Never raises."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._refresh(client), _CATCH_UP_SECONDS)

    async def follow(self, client: Client) -> None:
        """Refresh the list after each change. The backoff also slows a server that announces one on every fetch."""
        waits = pauses()
        while True:
            await self._stale.wait()
            await self._refresh(client)
            if not self._stale.is_set():
                waits = pauses()
            await asyncio.sleep(next(waits))

    async def subscribe(self, client: Client) -> None:
        """Listen for changes until cancelled. Since the 2026 protocol, a server notifies only its subscribers."""
        offered = client.server_capabilities.tools
        if client.protocol_version not in MODERN_PROTOCOL_VERSIONS or not (offered and offered.list_changed):
            return
        for pause in pauses():
            try:
                async with client.listen(tools_list_changed=True) as changes:
                    self._stale.set()  # a change may have come while nobody listened
                    async for _ in changes:
                        self._stale.set()
            except Exception:  # the SDK raises whatever its transports and parsers do
                log.debug("A subscription to an MCP server's changes ended", exc_info=True)
            await asyncio.sleep(pause)

    async def _refresh(self, client: Client) -> None:
        async with self._fetching:
            try:
                if self._stale.is_set():
                    await asyncio.wait_for(self._fetch(client), self._seconds)
            except Exception:  # the old list stands until the next try
                log.debug("An MCP server did not give its changed list of tools", exc_info=True)

    async def _fetch(self, client: Client) -> None:
        self._stale.clear()
        self._nameless = 0
        try:
            tools = await _all_pages(client)
        except BaseException:
            self._stale.set()
            raise
        self._publish(Listing(tools, client.instructions or "", self._nameless))

    async def _repair(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        result = await send(message)
        if message.method == "tools/list":
            result, nameless = repaired_page(result)
            self._nameless += nameless
        return result

    def _notice(self, message: MCPMessage[Any]) -> MCPMessage[Any]:
        """Mark the list stale. Unlike a handler, a filter always runs before the result that follows is delivered."""
        if message.method == "notifications/tools/list_changed":
            self._stale.set()
        return message


async def _all_pages(client: Client) -> tuple[types.Tool, ...]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and client.server_capabilities.tools is None:
                return ()
            raise
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tuple(tools)
    raise ValueError(f"its list of tools has more than {_MOST_PAGES} pages")
