"""Runs one task for each key that has work, so that a key's work is done in order and keys never block each other."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Literal

from turnkeeper.core.errors import DamageError, StoreError

log = logging.getLogger(__name__)

WorkResult = Literal["more", "blocked", "idle"]
_PAUSE_SECONDS = 60


class KeyedWorkers:
    """Calls `advance` for a key until it has no more to do, and never twice at once."""

    def __init__(self, advance: Callable[[str], Awaitable[WorkResult]]) -> None:
        self.closed = False
        self._advance = advance
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._woken: set[str] = set()
        self._blocked: dict[str, None] = {}  # an ordered set
        self._paused: set[str] = set()  # keys that hit damage in the store, and would hit it again on every poll

    def wake(self, key: str) -> None:
        if self.closed:
            return
        self._woken.add(key)
        if key not in self._tasks and key not in self._paused:
            task = self._tasks[key] = asyncio.create_task(self._drive(key), context=Context())
            task.add_done_callback(functools.partial(self._forget, key))

    def is_busy(self, key: str) -> bool:
        return key in self._tasks

    async def drain(self, key: str) -> None:
        """Wake the key, and wait until it has no more work."""
        self.wake(key)
        while task := self._tasks.get(key):
            await asyncio.wait([task])

    def wake_blocked(self) -> None:
        """Retry the blocked keys. They must poll, because a process that dies sends no notification."""
        blocked, self._blocked = self._blocked, {}
        for key in blocked:
            self.wake(key)

    async def idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def cancel(self) -> None:
        self.closed = True
        for task in self._tasks.values():
            task.cancel()
        await self.idle()

    async def _drive(self, key: str) -> None:
        while key in self._woken and key not in self._paused and not self.closed:
            self._woken.remove(key)
            progress = await self._guarded(key)
            if progress == "more":
                self._woken.add(key)
            elif progress == "blocked":
                self._blocked[key] = None

    def _forget(self, key: str, task: asyncio.Task[None]) -> None:
        del self._tasks[key]
        if key in self._woken and not task.cancelled():  # The key was woken just as its task finished.
            self.wake(key)

    def _unpause(self, key: str) -> None:
        self._paused.remove(key)
        if key in self._woken:
            self.wake(key)

    async def _guarded(self, key: str) -> WorkResult:
        try:
            return await self._advance(key)
        except DamageError as error:
            log.warning("Work on %r is set aside. %s", key, error)
            self._paused.add(key)
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._unpause, key)
            return "idle"
        except StoreError as error:
            log.warning("%s", error)
        except Exception:
            log.exception("Work on %r met a bug, and will be taken up again", key)
        return "blocked"
