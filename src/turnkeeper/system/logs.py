"""Context that is added to log lines: the turn that is running."""

from contextvars import ContextVar

current_turn: ContextVar[str | None] = ContextVar("current_turn", default=None)
