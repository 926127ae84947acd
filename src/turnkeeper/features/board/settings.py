"""The task board."""

from turnkeeper.config.settings.kinds import Positive, Section, Table


class BoardSettings(Table, frozen=True):
    failure_limit: Positive = 2
    """Limited or failed runs after which a task is blocked."""
    max_workers: Positive = 4
    """Tasks that run at once, in a whole cluster too."""
    triage: bool = False
    """File each failed turn as a `triage` card."""


BOARD = Section("board", BoardSettings, "The [task board](board.md).")
