"""Servers that offer tools over the Model Context Protocol."""

from msgspec import field

from turnkeeper.config.settings.kinds import NamedValues, Seconds, Section, Table


class McpSettings(Table, frozen=True):
    command: str = ""
    """The program to run, for a server that uses standard input and output."""
    args: tuple[str, ...] = ()
    """The program's arguments."""
    env: NamedValues = field(default_factory=dict)
    """Environment variables for the program. It gets no other secrets."""
    url: str = ""
    """The address of a server that speaks streamable HTTP, in place of `command`."""
    headers: NamedValues = field(default_factory=dict)
    """HTTP headers added to each request to `url`."""
    tools: tuple[str, ...] | None = None
    """The tools to offer, by the server's own names. Default: all."""
    trust_hints: bool = False
    """Trust the server when it marks a tool as read-only, and treat that tool as safe to repeat."""
    connect_seconds: Seconds = 30
    """How long the server may take to start and list its tools."""
    timeout_seconds: Seconds = 120
    """The time limit of one tool call."""


MCP = Section("mcp", dict[str, McpSettings], "An [MCP server](mcp.md), whose tools the agent gets.")
