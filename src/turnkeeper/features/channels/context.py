"""One stored chat message, with what is known of its chat."""

from collections.abc import Container
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import Pending, TurnOptions
from turnkeeper.core.errors import NotAllowedError
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.adapters.protocol import StoredMessage
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.protocol import Db
from turnkeeper.store.spaces import Holder
from turnkeeper.store.submission import Busy


class Waiting(NamedTuple):
    turn: str
    pending: Pending
    is_theirs: bool  # the turn is the sender's own, or it waits for an admin and the sender is one


class ChatContext(Struct, frozen=True):
    engine: Engine
    channel: str
    busy: Busy
    principal: Principal  # the sender. It is given the channel's options, before the chat's own choice of model
    session: str  # also the target that replies go to
    message: StoredMessage
    rows: tuple[int, ...]  # its pieces in the inbox
    received_at: float
    commands: Container[str]  # the names of the commands that a reply may mention

    @property
    def service(self) -> Service:
        """The service, acting as the sender, in the sender's space or the group's."""
        return Service(self.engine, replace(self.principal, session=self.session, targets=(self.session,)))

    @property
    def holder(self) -> Holder:
        """Whose the chat is, by this message."""
        if self.principal.group:
            return Holder(self.principal.space, "" if self.message.sender.chat_type == "dm" else None)
        return Holder(self.principal.space, self.sender)

    @property
    def as_admin(self) -> Service:
        """The service with all that the sender may reach, which for an admin is everybody's turns."""
        return Service(self.engine, Principal.of_user(self.channel, self.principal.user, self.engine.home.users))

    @property
    def sender(self) -> str:
        """The sender's name as it is stored on a turn."""
        return f"{self.channel}:{self.message.sender.user}"

    def check_is_admin(self, command: str) -> None:
        if not self.principal.is_admin:
            raise NotAllowedError(f"Only an admin can use /{command}.")

    @property
    def now(self) -> float:
        return self.engine.clock.now()

    @property
    def written_at(self) -> float:
        """The earliest time of writing. The platform's clock may be off, so it is used only for missed messages."""
        if self.message.was_missed and self.message.sent_at is not None:
            return min(self.received_at, self.message.sent_at)
        return self.received_at

    async def recall(self, db: Db, what: str) -> str | None:
        return await queries.recall(db, self.channel, f"{what} {self.session}")

    async def remember(self, db: Db, what: str, value: str | None) -> None:
        await queries.remember(db, self.channel, f"{what} {self.session}", value)

    def options(self, model: str | None) -> TurnOptions:
        return replace(self.principal.given, model=model or self.principal.given.model)

    async def pending(self, db: Db) -> Waiting | None:
        """Return the turn that was waiting for a decision when this message was written."""
        for turn in (await queries.open_turns(db, self.session))[:1]:
            if (since := await queries.waiting_since(db, turn.id)) is not None and self._is_later_than(since):
                pending = (await self.service.within(db).turn(turn.id)).pending
                may_decide = turn.sender == self.sender or bool(
                    pending and pending.needs_admin and self.principal.is_admin
                )
                return Waiting(turn.id, pending, may_decide) if pending else None
        return None

    def _is_later_than(self, instant: float) -> bool:
        if self.received_at <= self.now < instant:  # the clock has been set back since, perhaps while nothing ran
            return not self.message.was_missed
        return instant <= min(self.received_at, self.written_at + 1)  # a platform may count whole seconds
