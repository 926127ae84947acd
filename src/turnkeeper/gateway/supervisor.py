"""Background work that must not die unnoticed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from turnkeeper.core.backoff import backoff
from turnkeeper.core.errors import DamageError, StoreError, TurnkeeperError
from turnkeeper.core.text import one_line

log = logging.getLogger(__name__)

Work = Callable[[], Awaitable[None]]  # runs until it is cancelled
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30
_RECOVERY_SECONDS = 1  # A restarted task counts as recovered once it has run this long.


class Supervisor:
    """Restarts a task that raises or returns, with backoff, and lists it in `problems` until it recovers."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def start(self, name: str, work: Work) -> None:
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(self._keep_alive(name, work), name=name)

    async def cancel(self, *names: str) -> None:
        tasks = [task for name in names if (task := self._tasks.pop(name, None)) and task.cancel()]
        if tasks:
            await asyncio.wait(tasks, timeout=5)
        for name in names:
            self.problems.pop(name, None)

    async def close(self) -> None:
        await self.cancel(*self._tasks)

    async def _keep_alive(self, name: str, work: Work) -> None:
        loop, failures = asyncio.get_running_loop(), 1
        while True:
            began, recovery = loop.time(), loop.call_later(_RECOVERY_SECONDS, self.problems.pop, name, None)
            try:
                await work()
                raise RuntimeError("it returned")
            except Exception as error:
                problem = one_line(f"{type(error).__name__}: {error}", 500)
                if self.problems.get(name) != problem:
                    is_bug = not isinstance(error, TurnkeeperError)
                    log.error("The task %s died, and is started again: %s", name, problem, exc_info=is_bug)
                self.problems[name] = problem
                is_an_outage = isinstance(error, StoreError) and not isinstance(error, DamageError)
                is_transient = is_an_outage or loop.time() - began > _LONGEST_PAUSE
                failures = 1 if is_transient else failures + 1
            finally:
                recovery.cancel()
            await asyncio.sleep(backoff(failures, first=_FIRST_PAUSE, longest=_LONGEST_PAUSE))
