"""The points at which plugins may change what a turn does. A gate never raises, and has a time limit."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from msgspec import Struct

from turnkeeper.core.entries import Sender, ToolFinished, TurnOptions
from turnkeeper.core.messages import Call, Message


class HookContext(Struct, frozen=True):
    """The turn that a gate is asked about."""

    turn: str
    session: str
    origin: str
    model: str
    sender: Sender
    options: TurnOptions


class PolicyDecision(Struct, frozen=True):
    """What the plugins' policies decided about a call."""

    block: str | None = None  # the call does not run, and the model gets this reason
    escalate: bool = False  # a person must approve it
    arguments: dict[str, Any] | None = None  # the complete arguments, if a policy changed any


class Gates(Struct, frozen=True):
    """Each gate is None unless a plugin uses it. Secrets are not masked in the text that gates get."""

    # Given the message and the history before it; returns what to add to the message.
    inject_context: Callable[[HookContext, str, Sequence[Message]], Awaitable[str]] | None = None
    call: Callable[[HookContext, Call], Awaitable[PolicyDecision]] | None = None
    # Given the call, its result and the seconds that it took; returns the result's text.
    result: Callable[[HookContext, Call, ToolFinished, float], Awaitable[str]] | None = None
    # Given the reply, the changed files and the number of earlier rejections; returns a reason to reject the reply.
    review: Callable[[HookContext, str, Sequence[str], int], Awaitable[str | None]] | None = None
    answer: Callable[[HookContext, str], Coroutine[Any, Any, str]] | None = None
