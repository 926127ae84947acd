"""One claim on one turn: decide, perform, record, until the turn leaves by the one exit."""

import logging

from turnkeeper.core.actions import Delegate, End, Exit, Given, Park, Release
from turnkeeper.core.decide import decide
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Entry
from turnkeeper.core.errors import DamageError, StoreError, TurnkeeperError
from turnkeeper.runtime import rescue
from turnkeeper.runtime.services import Services
from turnkeeper.runtime.turn.cancellation import Leash
from turnkeeper.runtime.turn.executor import Performer
from turnkeeper.runtime.turn.journal_writer import Scribe
from turnkeeper.store import rollups
from turnkeeper.store.claims import Claim
from turnkeeper.store.fence import ReplacedError
from turnkeeper.system.logs import current_turn

log = logging.getLogger(__name__)


class Runner:
    __slots__ = ("_claim", "_scribe", "_services", "leash", "turn")

    def __init__(self, services: Services, claim: Claim, entries: list[Entry]) -> None:
        leash = self.leash = Leash(claim.stop)
        self.turn = claim.position.turn
        self._services = services
        self._claim = claim
        self._scribe = Scribe(services, claim, entries, give_up=lambda: leash.leaving is not None)

    async def run(self) -> None:
        token = current_turn.set(self.turn)
        try:
            await self._run_to_an_exit()
        except ReplacedError:
            log.warning("Turn %s has another owner now; what was not stored is dropped.", self.turn)
        finally:
            current_turn.reset(token)

    async def _run_to_an_exit(self) -> None:
        action = None
        try:
            await self._exit(action := await self._work())
        except DamageError as error:
            end = End(Reason.STORE_DAMAGED, action.answer if isinstance(action, End) else None, str(error))
            self._scribe.history = None
            await rescue.despite_indexes(self._services.store, lambda: self._scribe.settle(end))

    async def _work(self) -> Exit:
        performer = None
        try:
            performer = await self._set_up()
            while True:
                if not (self._services.assembly.is_current(performer.kit) or self._scribe.turn.open_calls):
                    performer = await self._set_up()  # a server's tools have changed
                action = decide(self._scribe.turn, await self._given(performer))
                if isinstance(action, End):
                    return await performer.polish(action)
                if isinstance(action, Park | Delegate | Release):
                    return action
                await performer.perform(action)
        except (ReplacedError, StoreError):
            raise
        except Exception as error:
            if performer is None and isinstance(error, TurnkeeperError):
                return End(self.leash.stop or Reason.SETUP_FAILED, error=str(error))
            log.exception("Turn %s met a bug", self.turn)
            self._scribe.history = None
            reason = Reason.INTERNAL_ERROR if performer else Reason.SETUP_FAILED
            return End(reason, error=f"{type(error).__name__}: {error}")

    async def _set_up(self) -> Performer:
        kit = await self._services.assembly.kit(self._scribe.turn.accepted.choices, self._claim.origin)
        history = self._scribe.history or await self._scribe.load_history()
        return Performer(self._services, self._claim, self._scribe, self.leash, kit, history)

    async def _given(self, performer: Performer) -> Given:
        services, claim, policy = self._services, self._claim, performer.kit.policy
        spent = 0.0
        if policy.daily_cost_usd is not None and not (self._scribe.turn.open_calls or self._scribe.turn.reply):
            read, n = services.store.read, claim.position.n
            spent = await self._scribe.persist(lambda: read(rollups.spent_today, n, services.clock.now()))
        now, resumable = self._scribe.clock.now(), services.will_resume(claim.hosted)
        transcript = performer.history.transcript
        return Given(policy, transcript, now, claim.can_ask, self.leash.stop, self.leash.leaving, resumable, spent)

    async def _exit(self, action: Exit) -> None:
        if isinstance(action, End):
            await self._scribe.settle(action)
        elif stop := await self._scribe.let_go(action):
            await self._scribe.settle(End(stop))
