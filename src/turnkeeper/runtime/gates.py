"""Where plugins may change what a turn does. A gate never raises, and takes a bounded time."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from msgspec import Struct

from turnkeeper.core.entries import Sender, ToolFinished
from turnkeeper.core.messages import Call, Message


class HookContext(Struct, frozen=True):
    """The turn that a gate is asked about."""

    turn: str
    session: str
    origin: str
    model: str
    sender: Sender


class PolicyDecision(Struct, frozen=True):
    """What policies make of a call."""

    block: str | None = None  # the model is told this, and the call does not run
    escalate: bool = False  # a person must approve it
    arguments: dict[str, Any] | None = None  # all of them, if any has changed


class Gates(Struct, frozen=True):
    """Each is None unless a plugin uses it. Texts have their secrets open."""

    # Given the message and the history before it; returns what to add to the message.
    inject_context: Callable[[HookContext, str, Sequence[Message]], Awaitable[str]] | None = None
    call: Callable[[HookContext, Call], Awaitable[PolicyDecision]] | None = None
    # Given the call, its result and the seconds that it took; returns the result's text.
    result: Callable[[HookContext, Call, ToolFinished, float], Awaitable[str]] | None = None
    # Given the reply, the changed files and how often it has held back a reply of this turn; returns why to go on.
    review: Callable[[HookContext, str, Sequence[str], int], Awaitable[str | None]] | None = None
    answer: Callable[[HookContext, str], Awaitable[str]] | None = None
