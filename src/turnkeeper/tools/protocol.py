"""What the runner needs of a tool."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from turnkeeper.core.entries import Choices, Sender

UNATTENDED = ("cron", "board", "batch", "delegate")  # the origins that no person is talking from
OUTPUT_CAP = 50_000  # the most bytes of one result that any model sees


class Context(Struct, frozen=True):
    """Where a call runs."""

    workspace: Path  # absolute, with links resolved
    session: str
    turn: str
    call: str
    origin: str = ""
    sender: Sender = Sender()
    deliver: tuple[str, ...] = ()  # where the turn's ending goes
    choices: Choices = Choices()
    output_cap: int = OUTPUT_CAP  # bytes of this result that the model sees; less where its window is small


class Output(Struct, frozen=True):
    text: str
    failed: bool = False
    changed: tuple[str, ...] = ()  # files that it wrote
    verified: bool = False  # it ran a command to its end, with success
    cut_short: bool = False  # it was killed part-way, so it is surely over, and may have had its effects


class Prepared(Struct, frozen=True):
    """A call with valid arguments that has done nothing yet."""

    run: Callable[[], Awaitable[Output]]
    risk: str | None = None  # why `approvals = "risky"` asks first, as a clause: "it deletes files"
    question: str | None = None  # instead of running, ask the person this; their answer is the result
    errand: str | None = None  # instead of running, give this to a child turn; its answer is the result
    # All that decides its effect, for an approval; by default its arguments. If it reads otherwise once the call is
    # approved, the call does not run.
    show: Callable[[], str | Awaitable[str]] | None = None
    # For a tool of many uses, such as a shell: two calls that share one of these may do the same thing twice.
    effects: tuple[str, ...] | None = None


class ToolError(Exception):
    """The call failed in a way that the model can correct. Its message is the result."""


class OutcomeUnknownError(ToolError):
    """The call was under way and its end was not seen, so it may have had its effect, or may yet have it."""


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: Mapping[str, Any]  # JSON Schema
    prepare: Callable[[dict[str, Any], Context], Prepared]  # quick, without effects; raises ToolError on bad arguments
    repeatable: bool = False  # safe to run twice, and side by side with others
    offered_to: Callable[[str], bool] | None = None  # by a turn's origin; None is to all
    is_essential: bool = False  # to those origins, even if a list of tools leaves it out
