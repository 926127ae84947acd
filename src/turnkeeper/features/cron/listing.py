"""The text of the chat command `/jobs`."""

from turnkeeper.config import zones
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import fenced, one_line
from turnkeeper.features.cron import queries, schedules
from turnkeeper.features.cron.queries import StoredJob
from turnkeeper.service.service import Service
from turnkeeper.store.protocol import Db

_MOST_SHOWN = 20


async def listing(db: Db, service: Service, arguments: str) -> str:
    """The jobs of the principal's space that are still to run."""
    if arguments:
        raise InvalidInputError("/jobs only lists the jobs. To change one, ask for that in your own words.")
    jobs: list[StoredJob] = []
    for state in ("active", "paused"):
        jobs += (await queries.listed(db, _MOST_SHOWN + 1, state=state, space=service.principal.space))[0]
    mask = service.engine.vault.scanner.mask
    items = [
        f"`{job.id}` {_state(job)}\n" + fenced(f"{one_line(mask(job.plan.name))}\n{one_line(job.plan.schedule)}")
        for job in jobs[:_MOST_SHOWN]
    ]
    more = [f"These are the newest {_MOST_SHOWN}. Ask me for the rest."] * (len(jobs) > _MOST_SHOWN)
    return "\n\n".join(items + more) or "No job is scheduled."


def next_run(job: StoredJob) -> str | None:
    """When the job fires next, in its own time zone."""
    if not (job.next_run_at and job.state == "active"):
        return None
    try:
        return schedules.local_time(job.next_run_at, zones.zone(job.plan.timezone))
    except InvalidInputError:  # this machine does not know the job's time zone
        return schedules.local_time(job.next_run_at, zones.zone("UTC"))


def _state(job: StoredJob) -> str:
    return f"runs next on {when}" if (when := next_run(job)) else f"is paused. {job.paused_for or ''}".strip()
