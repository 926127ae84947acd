"""Deleting turns, tasks, jobs, notes and uploads that ended more than `store.keep_days` ago."""

import logging

from turnkeeper.runtime.engine import Engine
from turnkeeper.store import deletion

log = logging.getLogger(__name__)
_LONGEST_PAUSE = 3600


async def enforce(engine: Engine, keep_days: float) -> None:
    kept, clock = keep_days * 86_400, engine.clock
    while True:
        await engine.observers.write_off(clock.now() - kept)
        deleted = 0
        while some := await engine.store.write(deletion.delete_ended, clock.now() - kept, engine.feature_rows()):
            deleted += some
        if deleted:
            log.info("Deleted %d turns, tasks, jobs, notes and uploads that ended over %g days ago", deleted, keep_days)
            await engine.blobs.sweep()
            await engine.store.scrub()
        await clock.sleep_until(clock.now() + min(max(kept / 10, 0.5), _LONGEST_PAUSE))
