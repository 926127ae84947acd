"""Runs one claimed turn: decide, execute and record, until the turn ends, is suspended or is released."""

import logging
from collections.abc import Sequence

from turnkeeper.core.actions import (
    Action,
    CallModel,
    CallRemoteAgent,
    DecisionContext,
    Delegate,
    End,
    Exit,
    InjectContext,
    Release,
    Suspend,
)
from turnkeeper.core.budgets import Balance
from turnkeeper.core.decide import decide
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Entry
from turnkeeper.core.errors import DamageError, StoreError, TurnkeeperError
from turnkeeper.runtime import rescue
from turnkeeper.runtime.reservations import Reservation
from turnkeeper.runtime.shared import SharedState
from turnkeeper.runtime.turn.cancellation import CancelScope
from turnkeeper.runtime.turn.executor import Executor
from turnkeeper.runtime.turn.journal_writer import JournalWriter
from turnkeeper.store.budget_notices import Watch
from turnkeeper.store.claims import Claim
from turnkeeper.store.fence import ReplacedError
from turnkeeper.system.logs import current_turn
from turnkeeper.tools.protocol import UNATTENDED

log = logging.getLogger(__name__)
_USUAL_REPLY = 1000  # output tokens


class Runner:
    __slots__ = ("_claim", "_reservation", "_shared", "_watch", "_writer", "scope", "turn")

    def __init__(self, shared: SharedState, claim: Claim, entries: list[Entry]) -> None:
        scope = self.scope = CancelScope(claim.stop)
        self.turn = claim.position.turn
        self._shared = shared
        self._claim = claim
        self._watch: Watch | None = None
        self._reservation: Reservation | None = None
        self._writer = JournalWriter(shared, claim, entries, give_up=lambda: scope.leaving is not None)

    async def run(self) -> None:
        token = current_turn.set(self.turn)
        try:
            await self._run_to_an_exit()
        except ReplacedError:
            log.warning("Turn %s has another owner now; what was not stored is dropped.", self.turn)
        finally:
            if self._reservation:
                self._reservation.free()
            current_turn.reset(token)

    async def _run_to_an_exit(self) -> None:
        action = None
        try:
            await self._exit(action := await self._work())
        except DamageError as error:
            end = End(Reason.STORE_DAMAGED, action.answer if isinstance(action, End) else None, str(error))
            self._writer.cached = None
            await rescue.despite_indexes(self._shared.store, lambda: self._writer.settle(end))

    async def _work(self) -> Exit:
        executor = None
        try:
            executor = await self._set_up()
            if self._writer.turn.awaited:
                await executor.charge_lost_reply()
            while True:
                if not (self._shared.builder.is_current(executor.agent) or self._writer.turn.open_calls):
                    executor = await self._set_up()  # a server's tools have changed
                action = await self._decide(executor)
                if isinstance(action, End):
                    return await executor.finish(action)
                if isinstance(action, Suspend | Delegate | Release):
                    return action
                await executor.execute(action)
                if isinstance(action, CallModel) and self._reservation:
                    self._writer.once_charged(self._reservation.free)
        except (ReplacedError, StoreError):
            raise
        except Exception as error:
            if executor is None and isinstance(error, TurnkeeperError):
                return End(self.scope.stop or Reason.SETUP_FAILED, error=str(error))
            log.exception("Turn %s met a bug", self.turn)
            self._writer.cached = None
            reason = Reason.INTERNAL_ERROR if executor else Reason.SETUP_FAILED
            return End(reason, error=f"{type(error).__name__}: {error}")

    async def _set_up(self) -> Executor:
        agent = await self._shared.builder.resolve(self._writer.turn.accepted.options, self._claim.position.origin)
        if (budgets := agent.policy.budgets) and not self._watch:
            is_attended = self._claim.position.origin not in UNATTENDED
            self._watch = Watch(budgets, self._shared.users.admins, is_attended)
            self._reservation = self._shared.reservations.against(budgets)
        history = self._writer.cached or await self._writer.load_history()
        return Executor(self._shared, self._claim, self._writer, self.scope, agent, history)

    async def _decide(self, executor: Executor) -> Action:
        """The budgets are read only when the turn is about to spend, and then the action is decided again."""
        action = decide(self._writer.turn, self._decision_context(executor))
        while self._watch and self._reservation and isinstance(action, CallModel | CallRemoteAgent | InjectContext):
            if self._writer.has_unsaved_charges:
                await executor.commit()
            cost = await executor.estimated_cost(action, _USUAL_REPLY) if isinstance(action, CallModel) else 0
            self._reservation.begin_reading()
            balances = await self._writer.balances(self._watch.budgets)
            action = decide(self._writer.turn, self._decision_context(executor, balances))
            if not (isinstance(action, CallModel) and (change := self._reservation.take(balances, cost))):
                break
            await self.scope.run(change)
        return action

    def _decision_context(self, executor: Executor, balances: Sequence[Balance] = ()) -> DecisionContext:
        shared, claim, policy = self._shared, self._claim, executor.agent.policy
        return DecisionContext(
            policy=policy,
            transcript=executor.cached.transcript,
            now=self._writer.clock.now(),
            can_ask=claim.can_ask,
            stop=self.scope.stop,
            leaving=self.scope.leaving,
            resumable=shared.will_resume(claim.on_gateway),
            balances=balances,
        )

    async def _exit(self, action: Exit) -> None:
        if isinstance(action, End):
            await self._writer.settle(action, self._watch)
        elif stop := await self._writer.suspend(action):
            await self._writer.settle(End(stop), self._watch)
