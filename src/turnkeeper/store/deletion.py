"""Deleting a session, or what is past `keep_days`, with everything that holds its words.

Work that is still to be done is not deleted for the sake of a session that asked for it. A task or a job goes once it
is finished, and an open task only with its own session.
"""

import asyncio
import re

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import Replied, ToolFinished
from turnkeeper.core.errors import ConflictError, NotFoundError
from turnkeeper.features.board import queries as tasks
from turnkeeper.features.cron import queries as jobs
from turnkeeper.store import journal, outbox
from turnkeeper.store.protocol import Db, News, Store
from turnkeeper.store.system_events import SystemEvent

_AT_ONCE = 100
_TRIES = 80
_IS_A_NOTE = "turn IS NULL AND kind <> 'stop'"  # a stop is still owed to a remote agent, and holds only ids
# A task that is closed, and whose result no open task is going to be given.
_IS_FINISHED = """state IN ('done', 'archived') AND turn IS NULL AND NOT EXISTS (
    SELECT 1 FROM task_parents JOIN tasks child ON child.id = task_parents.task
    WHERE parent = tasks.id AND child.state NOT IN ('done', 'archived'))"""


class Deleted(Struct, frozen=True):
    sessions: list[str]  # it, and those that it gave work to
    open_tasks: list[str]  # that the session made, and that stay
    live_jobs: list[str]  # likewise
    unsent: int  # deliveries that went with it
    is_scrubbed: bool  # False while another process's reading keeps the text in the write-ahead log


class _UntoldError(Exception):
    """Hooks are still being told of the session's turns."""


async def erase(store: Store, session: str) -> Deleted:
    """It waits a while for hooks to be told of the session's turns, but not for one that is stuck."""
    for _ in range(_TRIES):
        try:
            erased = await store.write(_delete_session, session, waits_for_hooks=True)
            break
        except _UntoldError:
            await asyncio.sleep(0.1)
    else:
        erased = await store.write(_delete_session, session, waits_for_hooks=False)
    return replace(erased, is_scrubbed=await store.scrub())


async def _delete_session(db: Db, session: str, *, waits_for_hooks: bool) -> Deleted:
    await db.lock(tasks.TOPIC)  # the board takes it before any session's lock
    await db.lock(session)
    if not await db.run("SELECT 1 FROM sessions WHERE name = $1", session):
        raise NotFoundError(f"There is no session named {session!r}.")
    sessions, made, scheduled = [session], [], []
    for one in sessions:  # it grows by the sessions that each one gave work to
        await _check_is_at_rest(db, one, waits_for_hooks)
        made += (its_tasks := await _tasks_made_in(db, one))
        scheduled += (its_jobs := await _jobs_made_in(db, one))
        sessions += [other for other in await _finished_for(db, one, its_tasks, its_jobs) if other not in sessions]
    unsent = 0
    for one in sessions:
        unsent += await unsent_deliveries(db, one)
        await _delete_turns(db, "session", one)
        await _delete_traces(db, one)
        await _delete_with_its_owner(db, one)
    await _forget_system_events(db, sessions)
    open_tasks = [task for task in made if tasks.SESSION + task not in sessions]
    live_jobs = [job for job in scheduled if await db.run("SELECT 1 FROM jobs WHERE id = $1", job)]
    return Deleted(sessions, open_tasks, live_jobs, unsent, is_scrubbed=False)


async def unsent_deliveries(db: Db, session: str) -> int:
    query = f"SELECT count(*) FROM deliveries WHERE session = $1 AND {outbox.UNSENT}"
    return int((await db.run(query, session))[0][0])


async def _check_is_at_rest(db: Db, session: str, waits_for_hooks: bool) -> None:
    await db.lock(session)
    for (turn,) in await db.run("SELECT id FROM turns WHERE session = $1 AND ended_at IS NULL LIMIT 1", session):
        raise ConflictError(f"Session {session!r} has an open turn, {turn}. Stop it first.")
    for (owner,) in await db.run("SELECT DISTINCT owner FROM unobserved WHERE session = $1", session):
        if waits_for_hooks and await db.is_alive(owner):
            raise _UntoldError


async def _tasks_made_in(db: Db, session: str) -> list[str]:
    named = await _made_in(db, session, "kanban_create", r"Task (\w+) is ")
    return [task for task in named if await db.run("SELECT 1 FROM tasks WHERE id = $1", task)]


async def _jobs_made_in(db: Db, session: str) -> list[str]:
    of_a_chat = [job for (job,) in await db.run("SELECT id FROM jobs WHERE creator = $1", session)]
    return list(dict.fromkeys(of_a_chat + await _made_in(db, session, "cronjob", r'\{"id":"(\w+)"', action="create")))


async def _made_in(db: Db, session: str, tool: str, result: str, **arguments: str) -> list[str]:
    """Only the journal says which session made a task or a job. `result` is the pattern that finds its id."""
    query = "SELECT DISTINCT n FROM turns JOIN entries ON entries.turn = n WHERE session = $1 AND body LIKE $2"
    named = []
    for (n,) in await db.run(query, session, f'%"{tool}"%'):
        entries = await journal.read(db, n, masked=True)
        calls = [call for entry in entries if isinstance(entry, Replied) for call in entry.reply.message.calls]
        ours = {c.id for c in calls if c.name == tool and arguments.items() <= msgspec.json.decode(c.arguments).items()}
        texts = (entry.text for entry in entries if isinstance(entry, ToolFinished) and entry.call in ours)
        named += [found[1] for text in texts if (found := re.match(result, text))]
    return named


async def _finished_for(db: Db, session: str, its_tasks: list[str], its_jobs: list[str]) -> list[str]:
    """The sessions of the turns that it delegated, and of the tasks and jobs that it made and that are over."""
    children = "SELECT session FROM turns WHERE parent IN (SELECT id FROM turns WHERE session = $1)"
    found = [child for (child,) in await db.run(children, session)]
    is_finished = f"SELECT 1 FROM tasks WHERE id = $1 AND {_IS_FINISHED}"
    found += [tasks.SESSION + task for task in its_tasks if await db.run(is_finished, task)]
    is_over = """SELECT name FROM sessions WHERE name = $1
                   AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = $2 AND state <> 'done')
                   AND NOT EXISTS (SELECT 1 FROM turns WHERE session = $1 AND ended_at IS NULL)"""
    return found + [name for job in its_jobs for (name,) in await db.run(is_over, jobs.SESSION + job, job)]


async def _delete_turns(db: Db, column: str, value: object) -> None:
    """A triage card quotes the error of the first turn that it stands for, and an error may quote a message."""
    for task_id, turn in await db.run(
        f"""SELECT task, id FROM turns JOIN task_turns ON task_turns.turn = n
            WHERE {column} = $1 AND role = 'failure'""",
        value,
    ):
        task = await tasks.held(db, task_id)
        if task.card.body.startswith(f"Turn {turn} "):
            task.card = replace(task.card, body="The first turn that failed in this way has been deleted.")
            await tasks.save(db, task, task.updated_at)
    await db.run(f"DELETE FROM turns WHERE {column} = $1", value)


async def _delete_traces(db: Db, session: str) -> None:
    """Its notes, and what a chat keeps. A handled message keeps its id, so that a repeat of it is still known."""
    notes = f"DELETE FROM deliveries WHERE {_IS_A_NOTE} AND (session = $1 OR (target = $1 AND status = 'sent'))"
    await db.run(notes, session)
    if session.startswith(tasks.SESSION):
        task = session.removeprefix(tasks.SESSION)
        await db.run("DELETE FROM task_comments WHERE author = $1", f"worker of {task}")
        # A note from before deliveries had a session names its task only in its text.
        await db.run(f"DELETE FROM deliveries WHERE {_IS_A_NOTE} AND replace(body, $1, '') <> body", f'\\" ({task}) ')
    await db.run("UPDATE deliveries SET is_news = FALSE WHERE target = $1 AND is_news", session)
    await db.run("UPDATE inbox SET body = NULL, session = '' WHERE session = $1", session)
    await db.run(
        """DELETE FROM channel_state WHERE length(key) > length($1)
             AND substr(key, length(key) - length($1)) = ' ' || $1""",
        session,
    )


async def _delete_with_its_owner(db: Db, session: str) -> None:
    """A task's or a job's session is reserved for it. A job that is still to run keeps its session, now empty."""
    ((owner,),) = await db.run("SELECT only_from FROM sessions WHERE name = $1", session)
    if owner == "board":
        await _delete_task(db, session.removeprefix(tasks.SESSION))
    elif owner == "cron":
        job = session.removeprefix(jobs.SESSION)
        if not await db.run("DELETE FROM jobs WHERE id = $1 AND state = 'done' RETURNING 1", job):
            return
    await db.run("DELETE FROM sessions WHERE name = $1", session)


async def _delete_task(db: Db, task_id: str) -> None:
    """Those that still wait for it must neither wait for ever nor start without it, so a person has to decide."""
    task = await tasks.held(db, task_id)
    for child in await tasks.waiting_children(db, task_id) if task.state not in ("done", "archived") else ():
        why = f"It waited for the task {task_id}, which was deleted."
        child.state, child.progress = "blocked", replace(child.progress, blocked_for=why)
        await tasks.save(db, child, child.updated_at)
    await db.run("DELETE FROM task_parents WHERE task = $1 OR parent = $1", task_id)
    await db.run("DELETE FROM task_turns WHERE task = $1", task_id)
    await db.run("DELETE FROM task_comments WHERE task = $1", task_id)
    await db.run("DELETE FROM tasks WHERE id = $1", task_id)
    db.announce(News(tasks.TOPIC))


async def _forget_system_events(db: Db, sessions: list[str]) -> None:
    for n, body in await db.run("SELECT n, body FROM happenings"):
        details = msgspec.json.decode(db.vault.masked(body), type=SystemEvent).details
        if details.get("session") in sessions or f"{tasks.SESSION}{details.get('task_id')}" in sessions:
            await db.run("DELETE FROM happenings WHERE n = $1", n)


async def delete_ended(db: Db, before: float) -> int:
    """Some of what ended before then, unless it is still owed to somebody. Returns how many things that was."""
    return await _old_turns(db, before) or await _old_work(db, before) or await _old_notes(db, before)


async def _old_turns(db: Db, before: float) -> int:
    rows = await db.run(
        """SELECT n, session FROM turns WHERE ended_at < $1
             AND NOT EXISTS (SELECT 1 FROM unobserved WHERE turn = turns.n)
             AND id NOT IN (SELECT CASE WHEN joined THEN host ELSE owed.id END FROM deliveries
                            JOIN turns owed ON owed.n = turn WHERE deliveries.status IN ('pending', 'sending'))
             AND n NOT IN (SELECT coalesce(turn, 0) FROM deliveries WHERE status IN ('pending', 'sending'))
           ORDER BY ended_at LIMIT $2""",
        *(before, _AT_ONCE),
    )
    for n, session in sorted(map(tuple, rows), key=lambda row: row[1]):
        await db.lock(session)
        await _delete_turns(db, "n", n)
        await db.run(
            """DELETE FROM sessions
               WHERE name = $1 AND only_from IS NULL AND NOT EXISTS (SELECT 1 FROM turns WHERE session = $1)""",
            session,
        )
    return len(rows)


async def _old_work(db: Db, before: float) -> int:
    """Tasks and jobs that are finished, and whose runs are gone."""
    await db.lock(tasks.TOPIC)
    rows = await db.run(
        f"""SELECT name FROM (
                SELECT $2 || id AS name, updated_at AS changed_at FROM tasks WHERE {_IS_FINISHED}
                UNION ALL SELECT $3 || id, created_at FROM jobs WHERE state = 'done'
            ) work JOIN sessions USING (name)
            WHERE changed_at < $1 AND updated_at < $1 AND NOT EXISTS (SELECT 1 FROM turns WHERE session = name)
            LIMIT {_AT_ONCE}""",
        before,
        tasks.SESSION,
        jobs.SESSION,
    )
    for (session,) in rows:
        await db.lock(session)
        if not await db.run("SELECT 1 FROM turns WHERE session = $1", session):  # it may have been run again just now
            await _delete_with_its_owner(db, session)
    return len(rows)


async def _old_notes(db: Db, before: float) -> int:
    query = "DELETE FROM deliveries WHERE turn IS NULL AND status NOT IN ('pending', 'sending') AND queued_at < $1"
    return len(await db.run(f"{query} RETURNING 1", before))
