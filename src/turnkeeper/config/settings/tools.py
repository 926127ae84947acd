"""What tools may do, and where more of them come from."""

from typing import Literal

from turnkeeper.config.settings.kinds import Seconds, Table


class ToolSettings(Table, frozen=True):
    approvals: Literal["always", "risky", "never"] = "risky"
    """`risky` asks before destructive commands and writes outside the workspace; `always`, before any side effect."""
    approval_seconds: Seconds = 3600
    """How long a request for approval stays open."""
    sandbox: Literal["auto", "required", "off"] = "auto"
    """Whether commands run in bubblewrap. `auto` uses it where it works."""
    network: bool = True
    """Whether sandboxed commands reach the network."""
    timeout_seconds: Seconds = 600
    """The longest that a file tool or a command in the foreground may take, and the default for a `@tool`."""
    grant_env: tuple[str, ...] = ()
    """Variables of the environment or `.env` that tools get, [secret](#secrets) or not."""


class PluginSettings(Table, frozen=True):
    enabled: tuple[str, ...] = ()
    """The plugins to load, by name."""
    timeout_seconds: Seconds = 30
    """How long one call may take, in hook folders too. Past it a gate has failed, and an observer counts as stuck."""
