"""The half of the service that needs only a store: reading what is recorded, and tidying it."""

from collections.abc import Awaitable, Sequence

from turnkeeper.core.entries import Accepted, Entry
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.turns import Approval, Outgoing, Session, Turn, TurnRecord
from turnkeeper.service.principal import Principal
from turnkeeper.store import (
    admission,
    approvals,
    audit,
    deletion,
    deliveries,
    journal,
    lookups,
    outbox,
    polling,
    rollups,
)
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.protocol import Db, Node, Store, Transactions
from turnkeeper.system.clock import Clock
from turnkeeper.views import transcript
from turnkeeper.views.transcript import Page, ShownMessage, TranscriptCursor


class Records:
    """Ownership is checked here. A method reaches the store by `_for_turn`, `_for_operator`, or a narrowed query."""

    def __init__(self, store: Store, clock: Clock, principal: Principal) -> None:
        self.principal = principal
        self._store, self._clock = store, clock
        self._db: Transactions = store

    async def turn(self, turn: str, *, masked: bool = False) -> Turn:
        return await (await self._for_turn(turn)).read(lookups.turn, turn, masked=masked)

    async def check_exists(self, turn: str) -> None:
        await (await self._for_turn(turn)).read(lookups.number, turn)

    async def record(self, turn: str) -> TurnRecord:
        """The turn with its journal. Secrets are masked."""
        return await (await self._for_turn(turn)).read(lookups.record, turn)

    async def accepted(self, turn: str) -> Accepted:
        """The turn's message with its secrets open, to send it again."""
        return await (await self._for_turn(turn)).read(lookups.accepted, turn)

    async def history(self, turn: str) -> list[Entry]:
        """The journals that the model's view of this turn is folded from. Secrets are open."""

        async def read(db: Db) -> list[Entry]:
            n = await lookups.number(db, turn)
            return [*await journal.read_history(db, n), *await journal.read(db, n)]

        return await (await self._for_turn(turn)).read(read)

    async def turn_for_key(self, key: str) -> str | None:
        return await self._for_operator().read(admission.known, self.principal.origin, key)

    async def turns(self, wanted: TurnFilter, limit: int) -> list[Turn]:
        """Newest first."""
        narrowed = self.principal.narrowed(wanted)
        return await self._db.read(lookups.turns, narrowed, limit) if narrowed else []

    async def page_of_turns(
        self, wanted: TurnFilter, limit: int, after: int | str | None
    ) -> tuple[list[Turn], int | None]:
        """A page, and the cursor for the rest. A cursor is a turn's number, which outlasts the turn, or its id."""

        async def read(db: Db) -> tuple[list[Turn], int | None]:
            past = await lookups.number(db, after) if isinstance(after, str) else after
            turns = await lookups.turns(db, wanted, limit + 1, past)
            return turns[:limit], await lookups.number(db, turns[limit - 1].id) if turns[limit:] else None

        return await self._for_operator().read(read)

    def abandoned(self) -> Awaitable[list[str]]:
        """Open turns whose process is gone, oldest first."""
        return self._for_operator().read(polling.abandoned)

    def session(self, name: str) -> Awaitable[Session]:
        return self._for_session(name).read(lookups.session, name)

    def sessions(self, limit: int, after: lookups.SessionCursor | None = None) -> Awaitable[lookups.SessionPage]:
        return self._for_operator().read(lookups.sessions, limit, after)

    async def transcript(self, session: str) -> list[ShownMessage]:
        return transcript.transcript(await self._for_session(session).read(lookups.records, session))

    def page_of_transcript(self, session: str, limit: int, after: TranscriptCursor | None) -> Awaitable[Page]:
        return self._for_session(session).read(transcript.page_of_transcript, session, limit, after)

    def unsent_of(self, session: str) -> Awaitable[int]:
        return self._for_session(session).read(deletion.unsent_deliveries, session)

    def delete_session(self, session: str, features: Sequence[FeatureRows]) -> Awaitable[deletion.Deleted]:
        return deletion.delete_session(self._whole_store(), session, features)

    def approvals(
        self, limit: int, after: int | None = None, user: str | None = None
    ) -> Awaitable[tuple[list[Approval], int | None]]:
        """Newest first. The operator gets everybody's, or those of `user`. Anybody else gets their own."""
        return self._db.read(approvals.newest, self.principal.name or user, limit, after)

    def revoke(self, approval: str) -> Awaitable[Approval]:
        return self._db.write(approvals.revoke, approval, self.principal.name)

    def deliveries(
        self, status: str | None, limit: int, after: int | None = None
    ) -> Awaitable[tuple[list[Outgoing], int | None]]:
        return self._for_operator().read(deliveries.listed, status, limit, after)

    def retry(self, ids: Sequence[str]) -> Awaitable[list[Outgoing]]:
        return self._for_operator().write(deliveries.retry, ids, self._clock.now())

    def retry_all(self, target: str | None) -> Awaitable[list[Outgoing]]:
        return self._for_operator().write(deliveries.retry_all, target, self._clock.now())

    def discard(self, ids: Sequence[str]) -> Awaitable[list[Outgoing]]:
        return self._for_operator().write(deliveries.discard, ids)

    def unsent(self) -> Awaitable[dict[str, int]]:
        return self._for_operator().read(outbox.unsent)

    def open_turns(self) -> Awaitable[dict[str, int]]:
        return self._for_operator().read(rollups.open_turns)

    def rollups(self, first_hour: int, hours_a_period: int) -> Awaitable[list[rollups.Rollup]]:
        return self._for_operator().read(rollups.since, first_hour, hours_a_period)

    def warning(self) -> str | None:
        return self._whole_store().warning

    def nodes(self) -> Awaitable[list[Node]]:
        return self._whole_store().nodes()

    async def problems(self, features: Sequence[FeatureRows]) -> list[str]:
        """What the database's own checks find, or else where the stored turns break the promise."""
        return await self._whole_store().damage() or await self._db.read(audit.problems, features)

    async def _for_turn(self, turn: str) -> Transactions:
        """A turn that is out of reach is not found, so that nobody learns that it exists."""
        who = self.principal
        sender = who.name if who.is_private else None
        if who.name and not await self._db.read(lookups.is_within, turn, who.session, sender):
            raise lookups.no_such_turn(turn)
        return self._db

    def _for_session(self, session: str | None) -> Transactions:
        if self.principal.session not in (None, session):
            raise NotFoundError(f"There is no session named {session!r}.")
        return self._db

    def _for_operator(self) -> Transactions:
        if self.principal.name:
            raise NotFoundError("Only the operator can do that.")
        return self._db

    def _whole_store(self) -> Store:
        self._for_operator()
        return self._store
