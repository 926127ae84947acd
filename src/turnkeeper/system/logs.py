"""What log lines know of the work that they are written from."""

from contextvars import ContextVar

current_turn: ContextVar[str | None] = ContextVar("current_turn", default=None)
