"""Script output that no run has answered. A script that prints only what is new will not print it again."""

from typing import NamedTuple

from turnkeeper.core import entries as facts
from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.entries import NO_OUTPUT, Entry, Exposure, Outcome
from turnkeeper.core.exposure import NetworkHistory
from turnkeeper.core.turns import Turn
from turnkeeper.features.cron import queries
from turnkeeper.features.cron.queries import Plan, StoredJob
from turnkeeper.service.service import Service
from turnkeeper.store.protocol import Db

_MOST_RUNS = 100
_ENDS_A_BACKLOG = (
    Reason.SILENT,
    Reason.USER_STOP,
    Reason.EFFECT_UNKNOWN,  # After a restore, the output may have been answered since the backup.
    Reason.MODEL_REFUSED,  # Output that the model refuses, or has no room for, would fail every later run too.
    Reason.CONTEXT_OVERFLOW,
)


class Unanswered(NamedTuple):
    run: Turn
    output: str
    exposure: Exposure


async def backlog(db: Db, job: StoredJob, service: Service) -> list[Unanswered]:
    """Oldest first. It ends at a run that may have acted on what it was given, since no effect may happen twice."""
    found: list[Unanswered] = []
    for number in await queries.last_ended_runs(db, job.id, _MOST_RUNS):
        run = (await service.by_number([number])).get(number)
        if run is None:
            break
        entries = await service.history(run.id)
        accepted = next(entry for entry in entries if isinstance(entry, facts.Accepted))
        script = next((entry.call.id for entry in entries if isinstance(entry, facts.ScriptCalled)), None)
        is_remote = any(isinstance(entry, facts.Requested) and entry.is_remote for entry in entries)
        is_settled = is_answered(run) or run.reason in _ENDS_A_BACKLOG or is_remote or effects(entries) - {script}
        was_told_of_the_rest = not (accepted.script and accepted.script.is_queued)
        if (is_settled and was_told_of_the_rest) or _was_another_job(accepted, job.plan):
            break
        found += () if is_settled else _printed(run, entries, script)
    return found[::-1]


def is_answered(run: Turn) -> bool:
    """The start of an answer that a failure or a stop cut off does not count."""
    return run.answer is not None and run.status in (Status.COMPLETED, Status.LIMITED)


def _was_another_job(run: facts.Accepted, plan: Plan) -> bool:
    """Whether both the prompt and the script have been replaced since."""
    return run.message.text != plan.message and (run.script is None or run.script.command != plan.script)


def effects(entries: list[Entry]) -> set[str]:
    """The calls that began, and that are not safe to repeat."""
    unsafe = {one.call for one in entries if isinstance(one, facts.CallChecked) and not one.repeatable}
    started = {one.call for one in entries if isinstance(one, facts.ToolStarted)}
    return unsafe & started | {one.call for one in entries if isinstance(one, facts.Delegated)}


def _printed(run: Turn, entries: list[Entry], script: str | None) -> list[Unanswered]:
    history = NetworkHistory()
    for entry in entries:
        history.apply(entry)
        if isinstance(entry, facts.ToolFinished) and entry.call == script and entry.outcome is Outcome.OK:
            exposure = Exposure(entry.outside, urls=history.handed_on([entry.text]).urls)
            return [] if entry.text == NO_OUTPUT else [Unanswered(run, entry.text, exposure)]
    return []
