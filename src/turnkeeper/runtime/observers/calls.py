"""Makes one observer's calls, a few at a time, and retries a call that hangs."""

import asyncio
import logging
from collections.abc import Callable

from turnkeeper.runtime.observers.protocol import CALLS_AT_ONCE, ObserverCall

log = logging.getLogger(__name__)
_TIMEOUTS_UNTIL_RETRY = 10
_SOONEST_RETRY_SECONDS = 10  # so that a short timeout, meant for gates, does not repeat a slow observer's calls


class Calls:
    """A call that overruns keeps running while its session waits, since moving on would lose or reorder events."""

    def __init__(self, observer: str, timeout: float, on_stuck: Callable[[], None]) -> None:
        self.stuck: set[str] = set()  # the sessions whose call has overrun
        self._observer, self._timeout, self._on_stuck = observer, timeout, on_stuck
        self._slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self._began: dict[str, float] = {}  # the calls that are under way, by session
        self._returned = 0

    def longest(self) -> float:
        """The seconds that the oldest call under way has taken."""
        now = asyncio.get_running_loop().time()
        return now - min(self._began.values(), default=now)

    async def make(self, session: str, call: ObserverCall) -> None:
        limit = max(self._timeout * _TIMEOUTS_UNTIL_RETRY, _SOONEST_RETRY_SECONDS)
        returned_before, is_last_try = self._returned, False
        try:
            while not await self._try(session, call, limit):
                where = f"in the session {session}" if session else "outside any turn"
                if is_last_try:
                    log.error("The %s takes other events, but hangs on one %s. It is skipped.", self._observer, where)
                    return
                log.warning("A call to the %s %s has not returned, and is made again.", self._observer, where)
                limit, is_last_try = limit * 2, self._returned > returned_before
            self._returned += 1
            if self.stuck == {session}:
                log.info("The %s is no longer stuck.", self._observer)
        finally:
            self.stuck.discard(session)

    async def _try(self, session: str, call: ObserverCall, limit: float) -> bool:
        async with self._slots:
            loop = asyncio.get_running_loop()
            self._began[session], alarm = loop.time(), loop.call_later(self._timeout, self._overran, session)
            try:
                async with asyncio.timeout(limit):
                    await call()
            except TimeoutError:
                return False
            finally:
                alarm.cancel()
                del self._began[session]
        return True

    def _overran(self, session: str) -> None:
        if not self.stuck:
            line = "The %s is stuck: a call has taken more than %g seconds. Its events wait in the store."
            log.warning(line, self._observer, self._timeout)
        self.stuck.add(session)
        self._on_stuck()
