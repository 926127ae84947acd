"""What the surfaces talk to: one process's share of the work on a store."""

import asyncio
import contextlib
import functools
import itertools
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import Self

from msgspec.structs import replace

from turnkeeper.config import zones
from turnkeeper.config.home import Home
from turnkeeper.config.targets import Targets
from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.entries import Accepted, Ended, Zone
from turnkeeper.core.errors import ClosedError, DamageError, InvalidInputError, StoreError
from turnkeeper.core.text import clean
from turnkeeper.core.turns import Turn
from turnkeeper.models.scripted import ScriptedModel
from turnkeeper.redaction.logs import scrub_records
from turnkeeper.redaction.vault import Vault
from turnkeeper.runtime import rescue
from turnkeeper.runtime.agent_builder import AgentBuilder
from turnkeeper.runtime.commands import Commands
from turnkeeper.runtime.dispatch import Dispatcher
from turnkeeper.runtime.observers import Observers
from turnkeeper.runtime.services import Services
from turnkeeper.runtime.watchers import Watchers
from turnkeeper.store import admission, journal, polling, requests, restores, views
from turnkeeper.store.admission import Admitted
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.store.notifications import ChangedElsewhere, Listener, ObserversBehind, Subscriptions, TurnChanged
from turnkeeper.store.opening import store_of, vault_of
from turnkeeper.store.protocol import Db, Store
from turnkeeper.store.submission import Submission
from turnkeeper.system.clock import Clock, Steps, SystemClock
from turnkeeper.views import events

log = logging.getLogger(__name__)
_TICK_SECONDS = 0.1
_LONGEST_SESSION_NAME = 256


class Engine:
    """Before it is entered, features add to `builder`, `observers`, `commands`, `targets` and its lists."""

    def __init__(
        self,
        home: Home,
        *,
        model: ScriptedModel | None = None,
        clock: Clock | None = None,
        is_gateway: bool = False,
        store: Callable[[Vault, Listener], Store] | None = None,
        feature_rows: Callable[[], Sequence[FeatureRows]] = tuple,
    ) -> None:
        """With `is_gateway` it is a gateway: it also runs the turns that other gateways accepted."""
        self.home, self.is_gateway, self.feature_rows = home, is_gateway, feature_rows
        self.clock = clock or SystemClock()
        self.vault = vault_of(home)
        subscriptions = Subscriptions()
        self.subscribe, self._publish = subscriptions.subscribe, subscriptions.publish
        self.store = (
            store(self.vault, self._publish)
            if store
            else store_of(home, self.vault, self._publish, is_gateway=is_gateway)
        )
        self.builder = AgentBuilder(home, model, self.vault.scanner, is_gateway=is_gateway)
        self.observers = Observers(self.store)
        self.commands = Commands()
        self.targets = Targets(home.settings.webhooks)
        self.services = Services(
            self.store, self.clock, self.vault.scanner, self.builder, home.settings.recovery.resume
        )
        self.dispatcher = Dispatcher(
            self.services, home.settings.server.max_running, lambda: self.observers.follow_turns
        )
        self.on_close: list[Callable[[], Awaitable[None]]] = []  # called once the observers have been told
        self.zone_name: Callable[[], str] = lambda: "UTC"
        self._settled = Watchers()
        self._steps = Steps(self.clock)
        self._steps_to_store: list[tuple[float, float]] = []  # each with the time just after it
        self._storing_steps = asyncio.Lock()
        self.subscribe(TurnChanged, self._on_change)
        self.subscribe(ObserversBehind, lambda behind: self.observers.wake(behind.session))
        scrub_records(self.vault.scanner)

    async def __aenter__(self) -> Self:
        await self.builder.sandbox.recover()
        await self.store.open()
        try:
            await self._check_for_a_restore()
        except BaseException:
            await self.store.close()
            raise
        if self.store.warning:
            log.warning("%s", self.store.warning)
        self._ticker = asyncio.create_task(self._tick())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Turns that are still running are released, to be resumed."""
        await self.wind_down()
        self._ticker.cancel()
        await self.observers.close()
        for close in self.on_close:
            await close()
        await self.builder.close()
        await self.store.close()

    async def wind_down(self, drain_seconds: float = 0, why: Reason = Reason.SHUTDOWN) -> None:
        """Run no more turns, and tell whoever still waits on one."""
        await self.dispatcher.close(drain_seconds, why)
        self._settled.close()
        self.services.progress.close()
        await asyncio.sleep(0)  # they take their last look while the store is open

    async def _check_for_a_restore(self) -> None:
        if await self.store.read(restores.is_unopened_backup):
            await self.store.write(restores.put_in_doubt, self.clock.now(), self.feature_rows())
            log.warning(
                "This store comes from a backup. Its open turns and missed jobs ask before any effect, its waiting "
                "tasks are blocked, and its unsent deliveries are marked as possible repeats."
            )

    def zone(self) -> Zone:
        """The home's, as of now."""
        return zones.as_of(self.zone_name(), self.clock.now())

    def checked(self, submission: Submission) -> Submission:
        """Ready for `admit`. Raises InvalidInputError, or ConfigError if the settings cannot make its agent."""
        if not submission.text.strip() and not submission.images:
            raise InvalidInputError("The message is empty. Say what the agent is to do.")
        return replace(
            submission,
            text=clean(submission.text),
            context=clean(submission.context),
            zone=submission.zone or self.zone(),
            session=None if submission.session is None else session_name(submission.session),
            key=submission.key and clean(submission.key),
            options=self.builder.choose(submission.options),
            deliver=submission.deliver and self.targets.resolve(submission.deliver),
            on_gateway=submission.on_gateway or self.is_gateway,
            observed=self.observers.follow_turns and not (submission.on_gateway or self.is_gateway),
            max_queued=self.home.settings.server.max_queued,
        )

    def submit(self, submission: Submission) -> Awaitable[Admitted]:
        """Done once the message is durable."""
        return self.store.write(admission.admit, self.checked(submission), self.clock.now())

    async def turn(self, turn: str) -> Turn:
        return await self.store.read(views.turn, clean(turn))

    async def wait(self, turn: str, timeout: float | None = None) -> Turn:
        """The turn once it has ended or waits for a person; after `timeout`, as it stands."""
        return await self._once(views.at_rest, clean(turn), timeout) or await self.turn(turn)

    async def ended(self, turn: str, timeout: float | None = None) -> Turn | None:
        """For a turn that nobody can be asked about. None if it is still open after `timeout`."""
        return await self._once(views.ended, turn, timeout)

    async def _once(
        self, view: Callable[[Db, str], Awaitable[Turn | None]], turn: str, timeout: float | None
    ) -> Turn | None:
        with self._settled.watch(turn) as changed, contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not (found := await self.store.read(view, turn)):
                    if self._settled.closed and not changed.is_set():
                        raise ClosedError(turn)
                    await changed.wait()
                    changed.clear()
                return found
        return None

    def events(
        self, turn: str, after: str | None = None, *, text_only: bool = False
    ) -> AsyncGenerator[events.Event, None]:
        return events.follow(self.services, clean(turn), after, text_only)

    async def stop(self, turn: str, reason: Reason = Reason.USER_STOP) -> None:
        await rescue.or_end(self.services, requests.stop, clean(turn), reason, self.clock.now())

    async def decide(
        self, turn: str, pending: str, *, approve: bool | None = None, answer: str | None = None, always: bool = False
    ) -> None:
        decision = requests.Decision(approve, answer and clean(answer).strip(), always)
        await self.follow_the_clock()
        await rescue.or_end(self.services, requests.decide, clean(turn), pending, decision, self.clock.now())

    async def abandoned(self) -> list[str]:
        """Open turns whose process is gone, oldest first."""
        return await self.store.read(polling.abandoned)

    async def resume(self, turn: str, *, can_ask: bool) -> None:
        try:
            record = await self.store.read(views.record, clean(turn))
        except DamageError:  # it cannot go on, and must not stay open
            if turn in await self.abandoned():
                await self.stop(turn, Reason.STORE_DAMAGED)
            return
        if record.turn.reason is None and isinstance(accepted := record.entries[0], Accepted):
            self.builder.check(accepted.options)  # a missing key is no reason to end a turn that could go on
        await self.store.write(requests.adopt, turn, can_ask, self.clock.now())

    async def reset(self, session: str, *, origin: str) -> None:
        await self.store.write(requests.reset, clean(session), self.clock.now(), origin=origin)

    def _on_change(self, change: TurnChanged) -> None:
        self.services.progress.wake(change.turn)
        self.observers.wake(change.session)
        if change.what == "queued" and self.dispatcher.takes_any_session:
            self.dispatcher.workers.wake(change.session)
        elif change.what in ("waiting", "ended"):
            self._settled.wake(change.turn)
        if change.stop:
            self.dispatcher.stop(change.turn, change.stop)
        if change.ending:
            _log_ending(change, change.ending)

    async def _tick(self) -> None:
        """Look for what no write of ours announces: other processes' writes and deaths, and deadlines."""
        for tick in itertools.count():
            try:
                await rescue.despite_indexes(self.store, functools.partial(self._look_around, tick))
            except StoreError as error:
                log.debug("%s", error)  # whoever has something to write reports it
            except Exception:
                log.exception("The engine's round met a bug, and will be made again")
            await asyncio.sleep(_TICK_SECONDS)

    async def _look_around(self, tick: int) -> None:
        self.dispatcher.stop_the_stalled(self.clock.monotonic())
        await self.follow_the_clock()
        if tick % 5 == 0:
            self.dispatcher.workers.wake_blocked()
            self.observers.wake_blocked()
            if self.store.condition.outage:
                await self.store.write(polling.probe)
        if self.store.changed_elsewhere():
            self._settled.wake_all()
            self.services.progress.wake_all()
            self._publish(ChangedElsewhere())
            await self._catch_up()
        elif self.is_gateway and tick % 10 == 0:
            await self._catch_up()
        if tick % 5 == 0:
            await self._expire_the_overdue()
        if tick % 10 == 0 and self.services.transcripts:
            self.services.transcripts.hear_of(await self.store.read(journal.deletions))

    async def _keeps_deadlines(self) -> bool:
        """Of several gateways only one does, so that each deadline is moved once, and is held to one clock."""
        return not self.is_gateway or await self.store.leads()

    async def follow_the_clock(self) -> None:
        """Move the deadlines if the wall clock has stepped. Call it before anything is held to one."""
        if step := self._steps.unhandled():
            self._steps.handled(step)
            self._steps_to_store.append((step, self.clock.now()))
        async with self._storing_steps:  # each by itself, since a deadline may have been set between two
            while self._steps_to_store:
                if await self._keeps_deadlines():
                    await self.store.write(requests.move_deadlines, *self._steps_to_store[0])
                del self._steps_to_store[0]

    async def _expire_the_overdue(self) -> None:
        now = self.clock.now()
        is_settled = not (self._steps.unhandled() or self._steps_to_store)
        if is_settled and (overdue := await self.store.read(polling.overdue, now)):
            for turn in overdue if await self._keeps_deadlines() else ():
                await rescue.or_end(self.services, requests.expire, turn, now)

    async def _catch_up(self) -> None:
        for turn, reason in await self.store.read(polling.stops):
            self.dispatcher.stop(turn, reason)
        if self.dispatcher.takes_any_session:
            for session in await self.store.read(polling.claimable_sessions):
                self.dispatcher.workers.wake(session)
        await self.observers.catch_up()


def session_name(name: str) -> str:
    if not name.strip() or len(name) > _LONGEST_SESSION_NAME or not name.isprintable():
        raise InvalidInputError(f"A session's name is 1 to {_LONGEST_SESSION_NAME} printable characters.")
    return name


def _log_ending(change: TurnChanged, ending: Ended) -> None:
    status = ending.reason.status
    level = logging.WARNING if status in (Status.LIMITED, Status.FAILED) else logging.INFO
    line = "Turn %s ended: status=%s reason=%s session=%s tail=%s"
    log.log(level, line, change.turn, status, ending.reason, change.session, ending.tail, extra={"turn": change.turn})
