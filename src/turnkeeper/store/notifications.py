"""Wake-ups that follow a commit. They only save time: whoever misses one finds the same rows by polling."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Ended


class Notification(Struct, frozen=True, omit_defaults=True):
    """Each direct subclass is a topic, and a feature may define its own. Other nodes know a topic by its name."""


N = TypeVar("N", bound=Notification)
Listener = Callable[[Notification], None]
Change = Literal["queued", "progress", "waiting", "stopping", "ended"]


class TurnChanged(Notification, frozen=True):
    turn: str
    session: str
    origin: str
    what: Change
    stop: Reason | None = None
    ending: Ended | None = None  # only in the process that wrote it
    is_remote: bool = False  # whether it comes from another node


class ObserversBehind(Notification, frozen=True):
    session: str = ""  # empty for a system event


class ChangedElsewhere(Notification, frozen=True):
    """Another process has written without notifying this one, so anything may have changed."""


class NodeRejoined(Notification, frozen=True):
    """This process was taken for dead, and has joined the cluster again under a new id."""


class Subscriptions:
    def __init__(self) -> None:
        self._callbacks: dict[type[Notification], list[Callable[[Any], None]]] = {}

    def subscribe(self, topic: type[N], callback: Callable[[N], None]) -> Callable[[], None]:
        """Returns a function that unsubscribes. The callback runs on the event loop, and must not block."""
        callbacks = self._callbacks.setdefault(topic, [])
        callbacks.append(callback)
        return lambda: callbacks.remove(callback)

    def publish(self, notification: Notification) -> None:
        for callback in tuple(self._callbacks.get(type(notification), ())):
            callback(notification)
