"""Writes a claimed turn's journal, and keeps the turn's state and transcript in step with it."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from turnkeeper.core.actions import Delegate, End, Release, Suspend
from turnkeeper.core.budgets import Balance, Budget, charges, log_line
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Entry, Purpose, Requested, ToolStarted
from turnkeeper.core.state import fold
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.runtime.shared import SharedState
from turnkeeper.runtime.transcript_cache import CachedTranscript
from turnkeeper.store import budget_notices, fence, journal, ledger, suspension
from turnkeeper.store.budget_notices import Watch
from turnkeeper.store.claims import Claim
from turnkeeper.store.fence import Interruption, InterruptOn
from turnkeeper.system.clock import SteadyClock

log = logging.getLogger(__name__)
T = TypeVar("T")


class JournalWriter:
    """An appended entry updates the state at once, and is committed with the next intent or when the turn exits."""

    __slots__ = (
        "_claim",
        "_entries",
        "_give_up",
        "_on_commit",
        "_shared",
        "_unsaved",
        "cached",
        "clock",
        "position",
        "turn",
    )

    def __init__(self, shared: SharedState, claim: Claim, entries: list[Entry], give_up: Callable[[], bool]) -> None:
        self.position = claim.position
        self.turn = fold(entries)
        if (options := self.turn.accepted.options).user != claim.user:  # The old user's folder has moved.
            options = replace(options, user=claim.user, workspace=options.workspace if options.group else None)
            self.turn.accepted = replace(self.turn.accepted, options=options)
        self.clock = SteadyClock(shared.clock, self.turn.last_at)
        self.cached: CachedTranscript | None = None
        self._shared = shared
        self._claim = claim
        self._entries = entries
        self._unsaved: list[Entry] = []
        self._give_up = give_up
        self._on_commit: Callable[[], None] | None = None

    async def load_history(self) -> CachedTranscript:
        transcripts, previous = self._shared.transcripts, self._claim.previous
        transcripts.clear_if_stale(self._claim.deletions)
        history = transcripts.take(previous) if previous else CachedTranscript()
        if history is None:
            history = CachedTranscript()
            read = self._shared.store.read
            history.extend(await self.retry_on_outage(lambda: read(journal.read_history, self.position.n)))
        history.extend(self._entries)
        self.cached, self._entries = history, []
        return history

    def append(self, entry: Entry) -> None:
        self._apply(entry)
        self._unsaved.append(entry)

    @property
    def has_unsaved_charges(self) -> bool:
        return bool(charges(self._unsaved))

    def once_charged(self, callback: Callable[[], None]) -> None:
        """Call back when the replies appended so far are in the ledger, unless the turn exits first."""
        if self.has_unsaved_charges:
            self._on_commit = callback
        else:
            callback()

    async def commit(self, *intents: Requested | ToolStarted) -> Interruption | None:
        """Commit the appended entries and the intents; or return the stop or steer that prevents the intents."""
        if not (entries := [*self._unsaved, *intents]):
            return None
        request = intents[0] if intents and isinstance(intents[0], Requested) else None
        begins_a_step = request and request.purpose is Purpose.STEP and not self.turn.pieces
        # A steer must not change a message that a remote agent may already have.
        is_handed_over = request and request.is_remote and self.turn.model_calls
        interrupt_on: InterruptOn = "stops and steers" if begins_a_step and not is_handed_over else "stops"
        write, requests = self._shared.store.write, int(request is not None)
        interruption = await self.retry_on_outage(
            lambda: write(fence.advance, self.position, entries, self.turn, interrupt_on, requests)
        )
        if interruption is None:
            self._committed(list(intents))
        return interruption

    async def join_steers(self) -> None:
        write, now = self._shared.store.write, self.clock.now()
        joined = await self.retry_on_outage(
            lambda: write(suspension.join_steers, self.position, self._unsaved, self.turn, now)
        )
        self._committed(joined)

    async def suspend(self, action: Suspend | Delegate | Release) -> Reason | None:
        """Give up the claim and leave the turn open; or return the stop that prevents this."""
        write, now, wall = self._shared.store.write, self.clock.now(), self._shared.clock
        return await self.retry_on_outage(
            lambda: write(suspension.suspend, self.position, self._unsaved, self.turn, action, now, wall_now=wall.now())
        )

    def balances(self, budgets: tuple[Budget, ...]) -> Awaitable[list[Balance]]:
        return self.retry_on_outage(
            lambda: self._shared.store.read(ledger.balances_to_spend, budgets, self.clock.now())
        )

    async def settle(self, end: End, watch: Watch | None = None) -> None:
        write, now = self._shared.store.write, self.clock.now()
        last, crossed = await self.retry_on_outage(
            lambda: write(budget_notices.settle, self.position, self._unsaved, self.turn, end, watch, now)
        )
        for balance in crossed:
            log.warning("%s", log_line(balance))
        if self.cached:
            self.cached.extend(last)
            self._shared.transcripts.keep(self.position.turn, self.cached, self._claim.deletions)

    def retry_on_outage(self, attempt: Callable[[], Awaitable[T]]) -> Awaitable[T]:
        return retry_on_outage(attempt, self._give_up)

    def _committed(self, last: list[Entry]) -> None:
        self.position = replace(self.position, seq=self.position.seq + len(self._unsaved) + len(last))
        self._unsaved = []
        for entry in last:
            self._apply(entry)
        if callback := self._on_commit:
            self._on_commit = None
            callback()

    def _apply(self, entry: Entry) -> None:
        self.turn.apply(entry)
        if self.cached:
            self.cached.extend((entry,))
