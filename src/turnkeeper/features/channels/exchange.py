"""One stored chat message, and what can be done about it inside the transaction that handles it."""

from collections.abc import Container
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import Exposure, Pending, TurnOptions
from turnkeeper.core.errors import ConflictError
from turnkeeper.core.messages import User
from turnkeeper.core.preambles import lateness
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.chats import as_typed
from turnkeeper.features.channels.heard import StoredMessage
from turnkeeper.features.channels.requests import is_an_approval, is_request, rules_text
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import admission, outbox, requests, restores, views
from turnkeeper.store.protocol import Db
from turnkeeper.store.requests import Decision
from turnkeeper.store.submission import Busy, Submission

_LATE = 600  # seconds between the writing of a message and its handling, as after an outage


class Waiting(NamedTuple):
    turn: str
    pending: Pending
    is_theirs: bool  # the turn is the sender's own


class Exchange(Struct, frozen=True):
    engine: Engine
    channel: str
    busy: Busy
    usual: TurnOptions  # the channel's
    session: str  # also the target that replies go to
    message: StoredMessage
    rows: tuple[int, ...]  # its pieces in the inbox
    received_at: float
    commands: Container[str]  # those that a reply may name

    @property
    def sender(self) -> str:
        """As the store names the sender of a turn."""
        return f"{self.channel}:{self.message.sender.user}"

    @property
    def now(self) -> float:
        return self.engine.clock.now()

    @property
    def written_at(self) -> float:
        """At the earliest. The platform's clock may differ from ours, so it counts only for what was caught up."""
        if self.message.was_missed and self.message.sent_at is not None:
            return min(self.received_at, self.message.sent_at)
        return self.received_at

    async def say(self, db: Db, text: str) -> None:
        await outbox.add_note(db, [self.session], as_typed(text, self.channel, self.commands), self.now)

    async def recall(self, db: Db, what: str) -> str | None:
        return await queries.recall(db, self.channel, f"{what} {self.session}")

    async def remember(self, db: Db, what: str, value: str | None) -> None:
        await queries.remember(db, self.channel, f"{what} {self.session}", value)

    async def options(self, db: Db) -> TurnOptions:
        return replace(self.usual, model=await self.recall(db, "model") or self.usual.model, user=self.sender)

    async def submit(self, db: Db, said: User, busy: Busy, *, context: str = "") -> None:
        if self.now - self.written_at > _LATE:
            context = "\n".join(filter(None, (lateness(self.written_at, self.engine.zone()), context)))
        quote = self.message.replied_to
        submission = Submission(
            text=said.text,
            images=said.images,
            context=context,
            origin=self.channel,
            session=self.session,
            options=self.usual,
            sender=self.message.sender,
            deliver=(self.session,),
            exposure=Exposure(outside=bool(self.message.forwards or (quote and not quote.is_ours))),
            can_ask=True,
            busy=busy,
            compact=await self.recall(db, "compact") is not None,
        )
        checked = self.engine.checked(submission)
        # The chat's model is laid on unchecked: if it no longer works, the turn ends with the reason.
        admitted = await admission.admit(db, replace(checked, options=await self.options(db)), self.now)
        await restores.doubt_if_missed(db, admitted.turn, self.written_at)
        await self.remember(db, "compact", None)

    async def pending(self, db: Db) -> Waiting | None:
        """The turn that was waiting when this message was written."""
        for turn in (await queries.open_turns(db, self.session))[:1]:
            if (since := await queries.waiting_since(db, turn.id)) is not None and self._is_later_than(since):
                pending = (await views.turn(db, turn.id)).pending
                return Waiting(turn.id, pending, turn.sender == self.sender) if pending else None
        return None

    def _is_later_than(self, instant: float) -> bool:
        if self.received_at <= self.now < instant:  # the clock has been set back since, perhaps while nothing ran
            return not self.message.was_missed
        return instant <= min(self.received_at, self.written_at + 1)  # a platform may count whole seconds

    async def give_verdict(self, db: Db, decision: Decision, *, only: str | None = None) -> str:
        """Returns the reply. One that answers an earlier request must not decide a later one, which may be unread."""
        quote = self.message.replied_to
        if quote and is_an_approval(quote, self.channel):
            waiting = await self.pending(db)
            if not (waiting and is_request(quote, waiting.pending, self.channel)):
                return "That request is no longer pending."
        return _confirmation(decision, await self.decide(db, decision, only=only))

    async def decide(self, db: Db, decision: Decision, *, only: str | None = None) -> Pending:
        """Returns the request that was decided."""
        waiting = await self.pending(db)
        if waiting is None or only not in (None, waiting.pending.id):
            raise ConflictError("That is no longer pending." if only else "Nothing is waiting for a decision.")
        turn, pending, is_theirs = waiting
        if not is_theirs:
            raise ConflictError("Only the person whose message it is may decide this.")
        if decision.approve and pending.kind == "question":
            raise ConflictError("That is a question. Reply with your answer.")
        await requests.decide(db, turn, pending.id, decision, self.now)
        return pending


def _confirmation(decision: Decision, pending: Pending) -> str:
    if decision.always:
        return (
            f"Approved, and remembered. I will not ask you again before I:\n{rules_text(pending.rules)}\n"
            "To take that back, find its id with /approvals and send /approvals revoke ID."
        )
    if decision.approve:
        return "Approved."
    return "Denied, with your reason." if decision.answer else "Denied."
