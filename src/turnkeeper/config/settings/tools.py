"""What tools may do."""

from typing import Literal

from turnkeeper.config.settings.kinds import Seconds, Table


class ToolSettings(Table, frozen=True):
    approvals: Literal["always", "risky", "never"] = "risky"
    """`risky` asks before what destroys work or reaches past the sandbox; `always`, before any side effect."""
    approval_seconds: Seconds = 3600
    """How long a request for approval stays open."""
    allow: tuple[str, ...] = ()
    """Commands that [need no approval](approvals.md#allow-and-deny), by their leading words, such as `"npm test"`."""
    deny: tuple[str, ...] = ()
    """Commands that never run, such as `"git push"`. It wins over every approval."""
    sandbox: Literal["auto", "required", "off"] = "auto"
    """`auto` uses bubblewrap, or else Landlock. `required` refuses to start without bubblewrap."""
    network: bool | Literal["ask"] = "ask"
    """What sandboxed commands [reach](sandbox.md#the-network): approved hosts, the host's whole network, or nothing."""
    reachable: tuple[str, ...] = ()
    """Hosts that need no approval, such as `"*.example.org"` or `"127.0.0.1:5432"`, and sockets by their paths."""
    readable: tuple[str, ...] = ()
    """[Hidden](sandbox.md#files) files and folders that tools may read."""
    writable: tuple[str, ...] = ()
    """Files and folders that tools may change, beside the workspace."""
    timeout_seconds: Seconds = 600
    """The longest that a file tool or a command in the foreground may take, and the default for a `@tool`."""
    grant_env: tuple[str, ...] = ()
    """Variables of the environment or `.env` that tools get, [secret](#secrets) or not."""
