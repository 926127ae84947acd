"""The task board."""

from turnkeeper.config.settings.kinds import Positive, Section, Table


class BoardSettings(Table, frozen=True):
    failure_limit: Positive = 2
    """A task is blocked after this many runs have failed or reached a limit."""
    max_workers: Positive = 4
    """How many tasks may run at once. In a cluster, the limit covers all nodes together."""
    triage: bool = False
    """File each failed turn as a `triage` card."""


BOARD = Section("board", BoardSettings, "The [task board](board.md).")
