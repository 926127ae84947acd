"""All the observers of a process."""

import asyncio
import contextlib
import logging
from collections import defaultdict

from turnkeeper.core.errors import StoreError
from turnkeeper.runtime.observers.batching import Cursors
from turnkeeper.runtime.observers.follower import Follower
from turnkeeper.runtime.observers.protocol import SYSTEM_EVENTS, Observer
from turnkeeper.store import cursors, system_events
from turnkeeper.store.protocol import Store

log = logging.getLogger(__name__)
_SHORTEST_DRAIN = 2  # seconds; lets healthy hooks get the endings of a shutdown that has used up the drain time


class Observers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cursors = Cursors(store)
        self._followers: list[Follower] = []
        self._groups = defaultdict[str, list[Follower]](list)
        # If no observer wants system events, this follower removes them from the store.
        self._discarder = Follower(Observer(name=cursors.EVERYBODY), self._cursors, ())
        self._has_own_events = False
        self._deadline = 0.0
        self._hurried = asyncio.Event()

    @property
    def follow_turns(self) -> bool:
        return bool(self._cursors.readers)

    def add(self, observer: Observer) -> None:
        group = self._groups[observer.group] if observer.group else None
        self._followers.append(Follower(observer, self._cursors, () if group is None else group))
        if group is not None:
            group.append(self._followers[-1])
        if observer.reader:
            self._cursors.readers.append(observer.name)
        if observer.on_system_event:
            self._cursors.system_listeners.append(observer.name)

    def join_open_turns(self) -> None:
        """Let an observer that was added while turns are running follow those turns, and not only later ones."""
        self._cursors.watch_again()

    def wake(self, session: str = SYSTEM_EVENTS) -> None:
        self._has_own_events = True
        for follower in self._system_followers() if session == SYSTEM_EVENTS else self._turn_followers():
            follower.backlog.wake(session)

    def wake_blocked(self) -> None:
        """Retry the blocked observers, since no notification comes when a process dies or the store recovers."""
        for follower in (*self._followers, self._discarder):
            if follower.backlog.is_blocked:
                follower.backlog.is_blocked = False
                if follower.observer.reader:
                    follower.backlog.sweep()
                if follower in self._system_followers():
                    follower.backlog.wake(SYSTEM_EVENTS)

    async def catch_up(self) -> None:
        for follower in self._turn_followers():
            follower.backlog.sweep()
        due = await self._store.read(system_events.due)
        for follower in self._system_followers():
            if due & {follower.observer.name, cursors.EVERYBODY}:
                follower.backlog.wake(SYSTEM_EVENTS)

    def stuck(self) -> dict[str, bool]:
        """For each observer, whether one of its calls has overrun its timeout."""
        return {follower.observer.name: bool(follower.calls.stuck) for follower in self._followers}

    async def backlogs(self) -> dict[str, int]:
        return await self._store.read(cursors.backlogs, self._cursors.readers) if self.follow_turns else {}

    async def write_off(self, before: float) -> None:
        """Drop the events owed to removed observers, so that turns that ended before `before` can be deleted."""
        await self._store.write(cursors.write_off, before, self._cursors.readers)
        await self._store.write(system_events.write_off, self._cursors.system_listeners)

    def begin_drain(self, seconds: float) -> None:
        """Let `close` wait for observers until `seconds` from now."""
        self._deadline = asyncio.get_running_loop().time() + seconds

    def hurry(self) -> None:
        """Make `close` stop waiting for observers. Their undelivered events stay in the store."""
        self._hurried.set()

    def seconds_left(self) -> float:
        return 0 if self._hurried.is_set() else max(self._deadline - asyncio.get_running_loop().time(), 0)

    async def close(self) -> None:
        """Deliver pending events for as long as the drain allows."""
        # A command that only reads records should not wait long for events that earlier processes left behind.
        seconds = max(self.seconds_left() if self._has_own_events else 0, _SHORTEST_DRAIN)
        self.begin_drain(seconds)
        self._cursors.is_closing = True
        waits = [asyncio.create_task(self._drain()), asyncio.create_task(self._hurried.wait())]
        try:
            await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in waits:
                task.cancel()
            await self._leave()

    def _turn_followers(self) -> list[Follower]:
        return [follower for follower in self._followers if follower.observer.reader]

    def _system_followers(self) -> list[Follower]:
        return [follower for follower in self._followers if follower.observer.on_system_event] or [self._discarder]

    async def _drain(self) -> None:
        async def drain(follower: Follower) -> None:
            await follower.drain()
            if follower.observer.flush:
                await follower.observer.flush()

        with contextlib.suppress(StoreError):  # Undelivered events then wait for the next start.
            await self.catch_up()
        await asyncio.gather(*map(drain, (*self._followers, self._discarder)))

    async def _leave(self) -> None:
        for follower in self._followers:
            if follower.backlog.workers or follower.backlog.is_blocked:
                line = "The %s has not been told everything. The rest waits in the store for the next start."
                log.warning(line, follower.observer.name)
        await asyncio.gather(*(follower.backlog.cancel() for follower in (*self._followers, self._discarder)))
        await self._cursors.saved()
