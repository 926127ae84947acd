"""What `decide` is given, and what it can ask the runner to do."""

from msgspec import Struct

from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.entries import Asked, Entry, Exposure, Purpose, TurnOptions
from turnkeeper.core.messages import Call
from turnkeeper.core.policy import Policy
from turnkeeper.core.transcript import Transcript


class DecisionContext(Struct, frozen=True):
    """Everything outside the turn's own journal that bears on its next action."""

    policy: Policy
    transcript: Transcript
    now: float
    can_ask: bool
    stop: Reason | None = None
    leaving: Reason | None = None  # this process is shutting down, or restarting
    resumable: bool = True  # after a shutdown or a crash
    spent_today: float = 0  # by all other turns


class Append(Struct, frozen=True):
    """Add an entry that needs no outside work."""

    entry: Entry


class Wait(Struct, frozen=True):
    until: float


class CallModel(Struct, frozen=True):
    endpoint: int
    purpose: Purpose = Purpose.STEP
    kept: int = 0


class CallRemoteAgent(Struct, frozen=True):
    """Hand the whole turn to the agent at this endpoint."""

    endpoint: int


class CheckCall(Struct, frozen=True):
    call: Call


class InjectContext(Struct, frozen=True):
    """Ask plugins what they add to the message."""


class Review(Struct, frozen=True):
    """Ask plugins whether the reply may stand."""


class RunTools(Struct, frozen=True):
    """Run these side by side."""

    calls: tuple[Call, ...]


class Suspend(Struct, frozen=True):
    """Wait for a person, as a row with no task."""

    asked: Asked


class Delegate(Struct, frozen=True):
    """Start a child turn for each errand, and wait for them as a row with no task."""

    subtasks: tuple[tuple[str, str], ...]  # each a call and its message
    options: TurnOptions
    in_doubt: tuple[str, ...]  # effects that the children must not have again
    exposure: Exposure


class Release(Struct, frozen=True):
    """Leave the turn for the next process."""


class End(Struct, frozen=True):
    reason: Reason
    answer: Answer | None = None
    error: str | None = None
    limit: str = ""  # what was reached, for the notice: "90 steps"
    max_steps: int | None = None
    notice: str | None = None  # in place of the reason's own


Work = Append | Wait | CallModel | CallRemoteAgent | CheckCall | RunTools | InjectContext | Review
Exit = Suspend | Delegate | Release | End
Action = Work | Exit
