"""What a turn's journal can hold. Each entry is a fact; none is ever changed.

Entries are stored as JSON. Tags and field names are part of the store's format, so a renamed class keeps its tag, and
a renamed field keeps its stored name. A new field needs a default, and a changed meaning needs a new tag.
"""

from enum import StrEnum
from typing import Any, Literal

from msgspec import field

from turnkeeper.core.endings import Answer, Failure, Reason
from turnkeeper.core.messages import Message, Record, User
from turnkeeper.core.replies import ModelError, RemoteResult, Reply

REMOTE_AGENT = "proxy"  # the stored provider of a request that hands the turn to a remote agent


class TurnOptions(Record, frozen=True):
    """What was chosen for this one turn, so that whoever resumes it builds the same agent."""

    model: str | None = None
    instructions: str | None = None
    tools: tuple[str, ...] | None = None
    approvals: Literal["always", "risky", "never"] | None = None
    workspace: str | None = None
    max_steps: int | None = None
    max_seconds: float | None = None
    max_cost_usd: float | None = None
    agent: str | None = None  # the profile that the rest is laid over
    confined: bool = False  # it is on a chat user's behalf, and may not read other people's sessions
    level: int = 0  # how many delegations lie between this turn and a person's message
    user: str = ""  # the chat user whose remembered approvals hold, as ORIGIN:USER; empty for the operator


class Sender(Record, frozen=True):
    """Who sent a message on a chat platform, and where. The operator's messages have none of this."""

    user: str = ""
    chat: str = ""
    thread: str = ""
    chat_type: Literal["dm", "group", "forum"] = "dm"
    message: str = ""  # the platform's id for it


class Zone(Record, frozen=True):
    """The time zone that a message was sent in."""

    name: str
    offset: int = 0  # seconds east of UTC, at that moment


class Rule(Record, frozen=True):
    """Something that a person can approve for always."""

    kind: Literal["command", "unsandboxed", "host", "read", "write", "call"]
    value: str  # a command, a host, a real path, or a tool with its arguments
    folder: str = ""  # where the command runs


class Exposure(Record, frozen=True):
    """What a turn takes over of another's dealings with the network."""

    outside: bool = False  # outside content has been read
    hosts: tuple[str, ...] = ()  # that a person has approved
    urls: tuple[str, ...] = ()  # that the model was shown
    is_by_the_model: bool = False  # it wrote the turn's message, after it had read outside content


class Pending(Record, frozen=True):
    """What a waiting turn needs from a person."""

    id: str
    kind: Literal["approval", "question"]
    tool: str
    arguments: dict[str, Any]
    prompt: str
    rules: tuple[Rule, ...] = ()  # what approving for always would remember; empty if that is not on offer


class Purpose(StrEnum):
    STEP = "step"
    SUMMARY = "summary"
    COMPACTION = "compaction"


class Nudge(StrEnum):
    CONTINUE = "continue"
    ACKNOWLEDGEMENT = "acknowledgement"
    VERIFY = "verify"
    REVIEW = "review"
    GUARDRAIL = "guardrail"
    PRINTED_CALL = "printed_call"


class Omission(StrEnum):
    """A part of the history that a provider may be refusing, from the least loss to the most."""

    OLD_IMAGES = "old_images"  # to make room for new ones
    NEW_IMAGES = "new_images"  # those that no reply has followed
    IMAGES = "images"
    UNANSWERED = "unanswered"  # what earlier turns added after the last request that got a reply, or in failing
    HISTORY = "history"  # all that came before this turn


class Outcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    BLOCKED = "blocked"  # by a policy
    DENIED = "denied"  # by a person, by the deadline, or for want of anybody to ask
    UNKNOWN = "unknown"  # it started, and its end was not seen
    SKIPPED = "skipped"  # the turn ended first


class Fact(Record, frozen=True):
    at: float  # seconds since the epoch


class Envelope(Record, frozen=True, kw_only=True):
    """What comes with a message and is stored with it. A field here reaches the journal from any `Submission`."""

    options: TurnOptions = field(default=TurnOptions(), name="choices")
    sender: Sender = Sender()
    deliver: tuple[str, ...] = ()  # the targets that get the ending
    earlier: tuple[Message, ...] = ()  # a conversation that the caller brought along; it ends on the assistant
    may_be_silent: bool = False
    compact: bool = False  # whether to compact the history first, however short it is
    title: str = ""  # what its targets know it by, as in 'The job "report"'
    context: str = ""  # what the model reads ahead of the message: who speaks, or what it replies to
    zone: Zone | None = None
    in_doubt: tuple[str, ...] = ()  # effects that the turn may have only with approval
    exposure: Exposure = Exposure()


class Accepted(Envelope, frozen=True, tag="accepted"):
    at: float
    message: User
    refusal: str | None = None  # why its session does not take it

    @property
    def has_sender(self) -> bool:
        """Whether a person sent it from its first target, where that person can be asked and warned."""
        return self.sender != Sender()


class Delivered(Record, frozen=True):
    """What another session, such as a job's, has sent to a chat."""

    at: float
    text: str
    title: str = ""


class Started(Fact, frozen=True, tag="started"):
    first: bool = False  # of its history
    restored: bool = False  # from a backup, so it may have run already
    delivered: tuple[Delivered, ...] = ()  # to its chat, since the turn before it began


class Recalled(Fact, frozen=True, tag="recalled"):
    """What the system prompt says of memory and skills. It stands until the next compaction, so that caches hit."""

    text: str


class ContextInjected(Fact, frozen=True, tag="briefed"):
    """What plugins add to the user's message."""

    text: str = ""


class Steered(Fact, frozen=True, tag="steered"):
    """Another turn's message has joined this one."""

    turn: str
    message: User
    context: str = ""
    outside: bool = False  # it holds other people's text


class Released(Fact, frozen=True, tag="released"):
    """Its owner shut down in good order and left it for the next."""


class Resumed(Fact, frozen=True, tag="resumed"):
    after: Literal["crash", "shutdown", "decision", "delegation", "restore"]

    @property
    def is_new_attempt(self) -> bool:
        return self.after in ("crash", "shutdown", "restore")


class Requested(Fact, frozen=True, tag="requested"):
    model: str
    endpoint: int = 0  # 0 is the model, and the fallbacks follow
    purpose: Purpose = Purpose.STEP
    kept: int = 0  # for a compaction: how many of the newest messages stay as they are
    provider: str = ""
    gated: bool = False  # a gate may yet reject or rewrite the reply
    messages: int = 0  # in the history

    @property
    def is_remote(self) -> bool:
        return self.provider == REMOTE_AGENT


class Replied(Fact, frozen=True, tag="replied"):
    reply: Reply


class ModelFailed(Fact, frozen=True, tag="faulted"):
    error: ModelError = field(name="fault")


class Interrupted(Fact, frozen=True, tag="interrupted"):
    """A stop cut the reply short, after this much of it had been streamed."""

    text: str


class Omitted(Fact, frozen=True, tag="omitted"):
    """The refused request is tried again without this. Only if that gets a reply is it left out for good."""

    what: Omission
    endpoint: int = 0


class Trimmed(Fact, frozen=True, tag="trimmed"):
    """The results that the model has not seen yet are cut to this many bytes each, so that they fit its window."""

    most_bytes: int


class RemoteEnded(Fact, frozen=True, tag="relayed"):
    remote_result: RemoteResult = field(name="relay")


class Reviewed(Fact, frozen=True, tag="reviewed"):
    """Plugins have let the latest reply stand."""


class Nudged(Fact, frozen=True, tag="nudged"):
    """The runtime's own words to the model."""

    cause: Nudge
    text: str


class Compacted(Fact, frozen=True, tag="compacted"):
    """A new view of the history. It carries the messages that stay, so nothing older has to be read again."""

    summary: str
    kept: tuple[Message, ...]
    in_doubt: tuple[str, ...] = ()  # effects of earlier turns, whose journals are no longer read
    exposure: Exposure = Exposure()  # likewise


class CompactionFailed(Fact, frozen=True, tag="compactionfailed"):
    why: str


class CallChecked(Fact, frozen=True, tag="vetted"):
    """What is known of a call before it runs."""

    call: str
    repeatable: bool = False
    risk: str | None = None
    question: str | None = None
    subtask: str | None = field(default=None, name="errand")  # the message for a child turn that runs in its place
    arguments: str | None = None  # as a policy changed them
    escalated: bool = False  # a policy wants a person's approval
    shown: str | None = None  # for an approval, in place of the arguments
    digest: str | None = None  # of what is shown, to tell whether an approval still describes the call
    effects: tuple[str, ...] | None = None  # by which a repeat is known. None: by the tool's name
    only_quotes: bool = False  # it just prints what files hold, though its tool can do more
    is_allowed: bool = False  # by the settings or by remembered rules, where every effect needs approval
    widens: bool = False  # it reaches past the sandbox, which only a person may allow
    rules: tuple[Rule, ...] = ()  # that would cover it
    hosts: tuple[str, ...] = ()  # that its approval opens to the session


class Asked(Fact, frozen=True, tag="asked"):
    call: str
    pending: Pending
    deadline: float


class Decided(Fact, frozen=True, tag="decided"):
    call: str
    verdict: Literal["approved", "denied", "answered", "expired"]
    answer: str = ""  # to a question, or the reason for a denial
    always: bool = False


class ToolStarted(Fact, frozen=True, tag="toolstarted"):
    """The intent. It is committed before the tool runs."""

    call: str


class Delegated(Fact, frozen=True, tag="delegated"):
    """The call has become a child turn, whose ending will be its result."""

    call: str
    turn: str
    session: str


class ToolFinished(Fact, frozen=True, tag="toolfinished"):
    call: str
    outcome: Outcome
    text: str
    changed: tuple[str, ...] = ()
    verified: bool = False
    cost_usd: float = 0  # what a child turn spent
    seconds: float | None = None  # how long a child turn worked
    effect_unknown: bool = False  # of a call that a child turn made
    cut_short: bool = False  # killed part-way, so it may have had its effects
    effects: tuple[str, ...] = ()  # that a child turn may have had, and that its report does not settle
    outside: bool = False  # the text may have come from the network


class Ended(Fact, frozen=True, tag="ended"):
    reason: Reason
    answer: Answer | None = None
    notice: str | None = None
    error: Failure | None = None
    boundary: str | None = None  # tells the model that the turn is unfinished
    tail: str | None = None  # the role of the history's last message before this closed it
    max_steps: int | None = None  # at the step limit


Entry = (
    Accepted
    | Started
    | Recalled
    | ContextInjected
    | Steered
    | Released
    | Resumed
    | Requested
    | Replied
    | ModelFailed
    | Interrupted
    | Omitted
    | Trimmed
    | RemoteEnded
    | Reviewed
    | Nudged
    | Compacted
    | CompactionFailed
    | CallChecked
    | Asked
    | Decided
    | ToolStarted
    | Delegated
    | ToolFinished
    | Ended
)
