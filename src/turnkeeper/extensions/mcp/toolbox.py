"""The tools of every `[mcp.NAME]` table. The SDK is not imported before `open`."""

import asyncio
import functools
import importlib
import logging
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from turnkeeper.config.files import CONFIG_FILE, fault_in
from turnkeeper.config.home import Home
from turnkeeper.config.settings.mcp import McpSettings
from turnkeeper.core.text import clean, one_line
from turnkeeper.extensions.mcp.portable import PREFIX, portable_name, portable_schema
from turnkeeper.host.threads import in_thread
from turnkeeper.secrecy.scanner import Scanner
from turnkeeper.tools.protocol import Context, Prepared, Tool, ToolError

if TYPE_CHECKING:
    from mcp import types

    from turnkeeper.extensions.mcp.server import Server

log = logging.getLogger(__name__)

# A list of what is let through, since a secret can have any name.
_INHERITED = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TMPDIR|TZ|LANG|LC_\w+|XDG_\w+|SSL_CERT_(FILE|DIR)|(?i:(HTTPS?|NO)_PROXY)"
)


class McpToolbox:
    prefix = PREFIX

    def __init__(self, home: Home, scanner: Scanner) -> None:
        """Raises ConfigError."""
        for name, table in home.settings.mcp.items():
            if problem := _problem(table):
                raise fault_in(home.path / CONFIG_FILE, f"[mcp.{name}] {problem}")
        self._tables = home.settings.mcp
        self._inherited = {
            name: value
            for name, value in home.tool_environment.items()
            if _INHERITED.fullmatch(name) and not scanner.find(value)
        }
        self._environment = home.environment
        self._servers: list[Server] = []

    async def open(self) -> Sequence[Tool]:
        try:
            await in_thread(importlib.import_module, "turnkeeper.extensions.mcp.server")  # it takes a second
        except ImportError:
            log.warning("MCP servers are skipped, as their SDK is missing. Install Turnkeeper with the extra `mcp`.")
            return ()
        from turnkeeper.extensions.mcp.server import Server

        self._servers = [Server(*entry, self._inherited, self._environment) for entry in self._tables.items()]
        tools: dict[str, Tool] = {}
        for server, listing in zip(self._servers, await asyncio.gather(*map(_listing, self._servers)), strict=True):
            for listed in listing:
                name = portable_name(server.name, listed.name, taken=tools)
                tools[name] = _tool(name, server, listed)
        return list(tools.values())

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))


def _problem(table: McpSettings) -> str | None:
    if bool(table.command.strip()) == bool(table.url.strip()):
        return "needs either a command or a url. Write one of them."
    if table.url and (table.args or table.env):
        return "has a url, so args and env have no effect. Remove them; a key goes in headers."
    if table.command and table.headers:
        return "has a command, so headers have no effect. Remove them; a key goes in env."
    if table.url and not re.fullmatch(r"https?://\S+", table.url.strip()):
        return "needs an http or https URL, such as http://localhost:8000/mcp."
    if not all(text.isascii() and text.strip().isprintable() for header in table.headers.items() for text in header):
        return "has a line break or other character in its headers that HTTP does not allow. Remove it."
    return None


async def _listing(server: "Server") -> "list[types.Tool]":
    """In an order of our own, so that the prompt is the same after every start."""
    try:
        listed = {tool.name: tool for tool in await server.tools()}
    except ToolError as error:
        log.warning("%s Its tools are not offered.", error)
        return []
    wanted = listed.keys() if server.settings.tools is None else set(server.settings.tools)
    if unknown := sorted(wanted - listed.keys()):
        names = (one_line(", ".join(names), 1000) for names in (unknown, sorted(listed)))
        log.warning("%s has no tool named %s. It has: %s.", server.title, *names)
    return [listed[name] for name in sorted(wanted & listed.keys())]


def _tool(name: str, server: "Server", listed: "types.Tool") -> Tool:
    # An idempotent tool still writes, so it may neither run beside others nor go without approval.
    repeatable = server.settings.trust_hints and bool(listed.annotations and listed.annotations.read_only_hint)

    def prepare(arguments: dict[str, Any], context: Context) -> Prepared:
        return Prepared(functools.partial(server.call, listed.name, arguments, repeatable=repeatable))

    description = clean(listed.description or "").strip() or name
    return Tool(name, description, portable_schema(listed.input_schema), prepare, repeatable)
