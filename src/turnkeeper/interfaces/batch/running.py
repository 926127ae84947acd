"""Running a batch. Progress lives in the store: a second run finds each line's turn by its idempotency key."""

import asyncio
import contextlib
import hashlib
import itertools
from collections import deque
from collections.abc import AsyncGenerator, Iterable

from turnkeeper.core.endings import Status
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.batch.prompts import Prompt
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.service.service import Service
from turnkeeper.store.sqlite.counter import DiskCounter
from turnkeeper.store.submission import Submission

_LOOK_AHEAD = 50  # times the concurrency: how many lines may be started while a slow turn holds up the output


class Batch:
    def __init__(self, service: Service, name: str, options: TurnOptions, concurrency: int, retry_failed: bool) -> None:
        self._service, self._name, self._options, self._retry_failed = service, name, options, retry_failed
        self._slots, self._window = asyncio.Semaphore(concurrency), concurrency * _LOOK_AHEAD

    async def turns(self, prompts: Iterable[Prompt]) -> AsyncGenerator[Turn, None]:
        """Yield each prompt's turn once it has ended, in the order of the file."""
        under_way: deque[asyncio.Task[Turn]] = deque()
        with contextlib.closing(DiskCounter()) as seen:
            try:
                for prompt in prompts:
                    # The key comes from the text, not the line number, so that an edit does not rerun other lines.
                    digest = hashlib.sha256(prompt.text.encode()).hexdigest()[:32]
                    under_way.append(asyncio.create_task(self._turn(prompt.text, f"{digest} {seen.add(digest)}")))
                    if len(under_way) >= self._window:
                        yield await under_way.popleft()
                while under_way:
                    yield await under_way.popleft()
            finally:
                for task in under_way:
                    task.cancel()
                await asyncio.gather(*under_way, return_exceptions=True)

    async def _turn(self, text: str, key: str) -> Turn:
        async with self._slots:
            return await retry_on_outage(lambda: self._run_to_ending(text, key))

    async def _run_to_ending(self, text: str, key: str) -> Turn:
        service, latest = self._service, None
        for attempt in itertools.count():
            unused = f"{self._name} {key} {attempt}"
            if not (known := await service.turn_for_key(unused)):
                break
            latest = known
        turn = await service.turn(latest) if latest else None
        if turn and turn.reason is None:
            await service.resume(turn.id, can_ask=False)
        elif turn and (turn.status is Status.COMPLETED or not self._retry_failed):
            return turn
        else:
            submission = Submission(text=text, options=self._options, key=unused, same_request=False)
            latest = (await service.submit(submission)).turn
        assert latest
        return await service.wait(latest)
