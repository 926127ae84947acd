"""What tools may do."""

from typing import Literal

from turnkeeper.config.settings.kinds import Seconds, Table


class ToolSettings(Table, frozen=True):
    approvals: Literal["always", "risky", "never"] = "risky"
    """`risky` asks before calls that destroy work or leave the sandbox. `always` asks before any side effect."""
    approval_seconds: Seconds = 3600
    """How long a request for approval stays open."""
    allow: tuple[str, ...] = ()
    """Commands that [need no approval](approvals.md#allow-and-deny), by their leading words, such as `"npm test"`."""
    deny: tuple[str, ...] = ()
    """Commands that never run, such as `"git push"`. This overrides every approval."""
    sandbox: Literal["auto", "required", "off"] = "auto"
    """`auto` uses bubblewrap, or else Landlock. `required` refuses to start without bubblewrap."""
    network: bool | Literal["ask"] = "ask"
    """The sandbox's [network access](sandbox.md#the-network): `"ask"` is approved hosts, `true` all, `false` none."""
    reachable: tuple[str, ...] = ()
    """Hosts that need no approval, such as `"*.example.org"` or `"127.0.0.1:5432"`, and sockets by their paths."""
    readable: tuple[str, ...] = ()
    """[Hidden](sandbox.md#files) files and folders that tools may read."""
    writable: tuple[str, ...] = ()
    """Files and folders that tools may change, besides the workspace."""
    shared: tuple[str, ...] = ()
    """MCP and plugin tools and commands that [members](sandbox.md#members-and-groups) get: `"mcp_wiki_*"`, `"/tip"`."""
    landlock_for_members: bool = False
    """Where only [Landlock](sandbox.md#what-members-can-read) works, run members' commands without asking an admin."""
    timeout_seconds: Seconds = 600
    """The time limit of a file tool or a foreground command, and the default limit of a `@tool`."""
    grant_env: tuple[str, ...] = ()
    """Variables from the environment or `.env` that are passed to tools, even if they are [secrets](#secrets)."""
