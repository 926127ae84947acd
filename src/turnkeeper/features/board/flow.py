"""A task's changes of state: when its parents are done or archived, and when its run ends."""

from msgspec.structs import replace

from turnkeeper.core.endings import Reason, Status
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.text import count
from turnkeeper.core.turns import Turn
from turnkeeper.features.board import queries
from turnkeeper.features.board.queries import RunOutcome, StoredTask
from turnkeeper.features.board.settings import BOARD
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store import damaged_journals, outbox, system_events
from turnkeeper.store.protocol import Db

WORKER = Principal("board")
_INVOLUNTARY_STOPS = (Reason.SHUTDOWN, Reason.RESTART)  # nobody asked for these stops, so they do not block the task


async def update_readiness(db: Db, task: StoredTask) -> None:
    if task.state in ("todo", "ready"):
        is_free = all(parent.state in ("done", "archived") for parent in await queries.parents(db, task.id))
        task.state = "ready" if is_free else "todo"


async def free_children(db: Db, task: StoredTask, now: float) -> None:
    for child in await queries.waiting_children(db, task.id):
        await update_readiness(db, child)
        if child.state == "ready":
            await queries.save(db, child, now)


async def notify_hooks(db: Db, event: str, task: StoredTask, run: str, now: float, **more: str) -> None:
    keys = {"task_id": task.id, "board": "default", "assignee": task.card.options.agent, "run_id": run}
    await system_events.add(db, f"task.{event}", now, **keys, **more)


async def finish_run(db: Db, task: StoredTask, engine: Engine, now: float) -> None:
    """Apply an ended run's outcome to its task. If the task is now done or blocked, notify hooks and its targets."""
    assert task.turn
    run, task.turn, notice, has_files = task.turn, None, None, False
    try:
        turn = await Service(engine, WORKER).within(db).turn(run)
    except NotFoundError:  # the run's session was deleted
        _block(task, "Its run was deleted before its ending was read.")
    else:
        notice, has_files = turn.notice, bool(turn.answer and turn.answer.files)
        is_in_doubt = await damaged_journals.may_have_unknown_effect(db, run)
        outcome = _apply_ending(task, turn, is_in_doubt, BOARD.of(engine.home.settings).failure_limit)
        await queries.set_outcome(db, run, outcome)
    task.progress = replace(task.progress, summary="", obstacle="")
    await update_readiness(db, task)
    await queries.save(db, task, now)
    targets = engine.targets.as_of_now(task.card.deliver)
    named = f'The task "{task.card.title}" ({task.id})'
    if task.state == "done":
        await free_children(db, task, now)
        await notify_hooks(db, "completed", task, run, now, summary=task.progress.result)
        note = "\n\n".join(filter(None, (f"{named} is done.", task.progress.result, notice)))
        await outbox.add_note(db, targets, note, now, session=task.session)
    elif task.state == "blocked":
        await notify_hooks(db, "blocked", task, run, now, reason=task.progress.blocked_for)
        note = f"{named} is blocked. {task.progress.blocked_for}\n\nTo go on: `turnkeeper board unblock {task.id}`"
        await outbox.add_note(db, targets, note, now, session=task.session)
    if has_files:
        text = "" if task.state in ("done", "blocked") else f"{named} is not done yet. Its run has sent these files."
        await outbox.add_files(db, run, targets, text, now)


def _apply_ending(task: StoredTask, turn: Turn, is_in_doubt: bool, failure_limit: int) -> RunOutcome:
    before = task.progress
    result = "\n\n".join(dict.fromkeys(filter(None, (before.summary, turn.answer.text if turn.answer else ""))))
    task.progress = replace(before, result=result or before.result, is_in_doubt=before.is_in_doubt or is_in_doubt)
    if before.obstacle or (turn.status is Status.STOPPED and turn.reason not in _INVOLUNTARY_STOPS):
        _block(task, before.obstacle or "Its run was stopped.")
        return "blocked"
    if turn.status is Status.COMPLETED:
        task.progress = replace(task.progress, is_complete=True)
        task.state = "done" if task.state == "running" else task.state
        return "completed"
    failures = before.failures + (turn.reason is not Reason.SHUTDOWN)
    task.progress = replace(task.progress, failures=failures)
    if is_in_doubt:  # a new run might repeat the call's side effect
        _block(task, "A tool call was cut off, and its effect is unknown. Check it before the task runs again.")
    elif failures >= failure_limit:
        _block(task, f"{count(failures, 'run')} did not complete. The last: {turn.notice} ({turn.reason})")
    task.state = "todo" if task.state == "running" else task.state
    return "timed_out" if turn.status is Status.LIMITED else "failed"


def _block(task: StoredTask, why: str) -> None:
    if task.state == "running":  # a task that was archived during its run stays archived
        task.state, task.progress = "blocked", replace(task.progress, blocked_for=why)
