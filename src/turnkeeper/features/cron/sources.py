"""The jobs that `context_from` names: finding them when a job is saved, and waiting for their runs when it is due."""

import contextlib
from collections.abc import Iterable

from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import one_line
from turnkeeper.features.cron import queries
from turnkeeper.features.cron.queries import StoredJob
from turnkeeper.store.protocol import Db

_MOST_SOURCES = 10
_ALL = 2**31


async def resolved(db: Db, job: StoredJob, saved: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The ids of the job's sources, which are given by id or by name. One that was `saved` may be gone by now."""
    wanted = job.plan.context_from
    if set(wanted) <= set(saved):
        return tuple(dict.fromkeys(wanted))
    if len(wanted) > _MOST_SOURCES:
        raise InvalidInputError(f"context_from names at most {_MOST_SOURCES} jobs.")
    jobs = {one.id: one for one in (await queries.listed(db, _ALL, space=job.space))[0]}
    ids = tuple(dict.fromkeys(one if one in jobs or one in saved else _named(db, one, jobs) for one in wanted))
    if job.id in ids:
        raise InvalidInputError("A job is always given its own last answer. Leave it out of context_from.")
    upstream, seen = list(ids), set(ids)
    for source in (jobs[one] for one in upstream if one in jobs):  # The list grows by each source's own sources.
        if job.id in source.plan.context_from:
            raise InvalidInputError(f"context_from makes a cycle: job {source.id} waits for this job's answer.")
        upstream += (further := set(source.plan.context_from) - seen)
        seen |= further
    return ids


def _named(db: Db, name: str, jobs: dict[str, StoredJob]) -> str:
    if found := id_by_name(name, jobs.values()):
        return found
    advice = did_you_mean(name, [db.vault.scanner.mask(one.plan.name) for one in jobs.values()])
    problem = f'context_from has "{one_line(name, 60)}", which is no job of the same user.'
    raise InvalidInputError(f"{problem} {advice or 'List the jobs to see their ids.'}")


def id_by_name(name: str, jobs: Iterable[StoredJob]) -> str | None:
    found = [one.id for one in jobs if one.plan.name.casefold() == name.strip().casefold()]
    if len(found) > 1:
        ids = ", ".join(found[:_MOST_SOURCES])
        raise InvalidInputError(f'Several jobs are named "{one_line(name, 60)}". Give one of their ids: {ids}.')
    return found[0] if found else None


async def is_any_unfinished(db: Db, job_id: str, due_by: float) -> bool:
    """Whether a source has an open run, or was due by that instant and has not fired yet."""
    with contextlib.suppress(NotFoundError):  # The job was removed after it was listed.
        job = await queries.one(db, job_id)
        for source in job.plan.context_from:
            if await queries.is_due_or_running(db, source, job.space, due_by):
                return True
    return False
