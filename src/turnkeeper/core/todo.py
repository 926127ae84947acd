"""The to-do list that the model keeps for a session. The journal holds the whole list after each change."""

from collections.abc import Sequence
from typing import Literal

from turnkeeper.core.messages import Record

TOOL = "todo"
TodoStatus = Literal["pending", "in_progress", "completed", "cancelled"]


class Todo(Record, frozen=True):
    id: str
    content: str
    status: TodoStatus

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "in_progress")


def listed(items: Sequence[Todo]) -> str:
    """The list as the model reads it."""
    return "\n".join(f"{item.id}. [{item.status}] {item.content}" for item in items)
