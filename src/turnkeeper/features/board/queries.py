"""The task board. Whoever changes it locks LOCK."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct, field

from turnkeeper.core.entries import Exposure, TurnOptions
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.messages import Record
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import instant
from turnkeeper.store.feature_rows import reserve
from turnkeeper.store.keys import Key
from turnkeeper.store.notifications import Notification
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

LOCK = "tasks"
SESSION = "board:"
TaskState = Literal["triage", "todo", "ready", "running", "blocked", "done", "archived"]
RunOutcome = Literal["completed", "timed_out", "failed", "blocked"]

_SELECT = "SELECT n, card, progress, id, state, created_at, updated_at, turn, trouble FROM tasks"


class TasksChanged(Notification, frozen=True):
    pass


class Card(Record, frozen=True):
    title: str
    body: str = ""
    options: TurnOptions = field(default=TurnOptions(), name="choices")
    deliver: tuple[str, ...] = ()  # where its creator is told that it is done or blocked
    generation: int = 0  # how many tasks' workers lie between it and a person
    exposure: Exposure = Exposure()  # of the session that wrote it


class TaskProgress(Record, frozen=True):
    failures: int = 0  # since it was last unblocked
    result: str = ""  # or the partial answer, for the next run
    is_complete: bool = False
    is_in_doubt: bool = False  # a run's call was cut off, and its effect is unknown
    blocked_for: str = ""
    summary: str = ""  # what the worker of the open run has said with kanban_complete
    obstacle: str = ""  # and with kanban_block
    repeats: int = 0  # of a triage card's failure


class StoredTask(Struct):
    card: Card
    progress: TaskProgress
    id: str
    state: TaskState
    created_at: float
    updated_at: float
    turn: str | None = None
    trouble: str | None = None

    @property
    def session(self) -> str:
        return SESSION + self.id


class Comment(Struct, frozen=True):
    author: str
    text: str
    created_at: str


async def save(db: Db, task: StoredTask, now: float) -> None:
    task.updated_at = now
    await db.run(
        """INSERT INTO tasks (card, progress, id, state, created_at, updated_at, turn, trouble)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
           ON CONFLICT (id) DO UPDATE SET card = $1, progress = $2, state = $4, updated_at = $6, turn = $7""",
        *(db.vault.seal(task.card), db.vault.seal(task.progress), *msgspec.structs.astuple(task)[2:]),
    )
    db.notify(TasksChanged())


async def save_new(db: Db, task: StoredTask) -> None:
    await db.lock(LOCK)
    await reserve(db, task.session, "board", task.created_at)
    await save(db, task, task.created_at)


async def one(db: Db, task: str) -> StoredTask:
    for row in await db.run(f"{_SELECT} WHERE id = $1", task):
        return _task(db, row)
    raise NotFoundError(f"There is no task {one_line(task, 60)}. List the tasks to see their ids.")


async def held(db: Db, task: str) -> StoredTask:
    await db.lock(LOCK)
    return await one(db, task)


async def listed(
    db: Db, state: str | None, limit: int, after: int | None = None
) -> tuple[list[StoredTask], int | None]:
    rows, rest = await page(db, _SELECT, {"state =": state}, limit, after)
    return [_task(db, row) for row in rows], rest


async def with_ended_runs(db: Db) -> list[str]:
    ended = "NOT EXISTS (SELECT 1 FROM turns WHERE turns.id = tasks.turn AND ended_at IS NULL)"
    return _sound(db, await db.run(f"SELECT id FROM tasks WHERE turn IS NOT NULL AND {ended}"))


async def to_start(db: Db, most_workers: int) -> list[str]:
    working = _sound(db, await db.run("SELECT id FROM tasks WHERE turn IS NOT NULL"))
    room = max(most_workers - len(working), 0)
    query = "SELECT id FROM tasks WHERE state = 'ready' AND turn IS NULL ORDER BY n LIMIT $1"
    return _sound(db, await db.run(query, room + len(db.condition.set_aside)))[:room]


def _sound(db: Db, ids: Sequence[Row]) -> list[str]:
    return [task for (task,) in ids if SESSION + task not in db.condition.set_aside]


async def card_for(db: Db, trouble: str) -> StoredTask | None:
    query = f"{_SELECT} WHERE trouble = $1 AND state <> 'done' AND state <> 'archived'"
    return next((_task(db, row) for row in await db.run(query, trouble)), None)


async def parents(db: Db, task: str) -> list[StoredTask]:
    query = f"{_SELECT} WHERE id IN (SELECT parent FROM task_parents WHERE task = $1) ORDER BY n"
    return [_task(db, row) for row in await db.run(query, task)]


async def waiting_children(db: Db, task: str) -> list[StoredTask]:
    query = f"{_SELECT} WHERE state = 'todo' AND id IN (SELECT task FROM task_parents WHERE parent = $1)"
    return [_task(db, row) for row in await db.run(query, task)]


async def set_parents(db: Db, task: str, wanted: Sequence[str]) -> None:
    await db.run("DELETE FROM task_parents WHERE task = $1", task)
    for parent in dict.fromkeys(wanted):
        await db.run("INSERT INTO task_parents (task, parent) VALUES ($1, $2)", task, parent)


async def is_its_own_ancestor(db: Db, task: str) -> bool:
    query = """WITH RECURSIVE above (id) AS (
                   SELECT parent FROM task_parents WHERE task = $1
                   UNION SELECT parent FROM task_parents JOIN above ON task = above.id)
               SELECT 1 FROM above WHERE id = $1"""
    return bool(await db.run(query, task))


async def add_comment(db: Db, task: str, author: str, text: str, now: float, key: Key | None = None) -> None:
    query = """INSERT INTO task_comments (task, author, body, created_at, dedup_key, digest)
               VALUES ($1, $2, $3, $4, $5, $6)"""
    await db.run(query, task, author, db.vault.seal(text), now, key and key.hashed, key and key.digest)


async def comments(db: Db, task: str) -> list[Comment]:
    rows = await db.run("SELECT author, body, created_at FROM task_comments WHERE task = $1 ORDER BY n", task)
    return [Comment(author, db.vault.open(body, str), instant(at)) for author, body, at in rows]


async def link(db: Db, task: str, role: Literal["run", "failure"], turn: str) -> None:
    query = "INSERT INTO task_turns (turn, role, task) SELECT n, $2, $3 FROM turns WHERE id = $1"
    await db.run(query, turn, role, task)


async def set_outcome(db: Db, turn: str, outcome: RunOutcome) -> None:
    query = "UPDATE task_turns SET outcome = $2 WHERE role = 'run' AND turn = (SELECT n FROM turns WHERE id = $1)"
    await db.run(query, turn, outcome)


async def linked(db: Db, task: str, role: Literal["run", "failure"], limit: int) -> list[tuple[str, RunOutcome | None]]:
    """The latest turns, oldest first."""
    rows = await db.run(
        """SELECT (SELECT id FROM turns WHERE n = turn), outcome FROM task_turns WHERE task = $1 AND role = $2
           ORDER BY turn DESC LIMIT $3""",
        *(task, role, limit),
    )
    return [(turn, outcome) for turn, outcome in reversed(rows)]


async def needs_no_card(db: Db, turn: str) -> bool:
    """It has one already, or it works on a triage card, itself or by delegation."""
    query = """WITH RECURSIVE line (n, parent) AS (
                   SELECT n, parent FROM turns WHERE id = $1
                   UNION SELECT turns.n, turns.parent FROM turns JOIN line ON turns.id = line.parent)
               SELECT 1 FROM line JOIN task_turns ON task_turns.turn = line.n JOIN tasks ON tasks.id = task
               WHERE trouble IS NOT NULL AND (role = 'run' OR line.n = (SELECT n FROM turns WHERE id = $1))"""
    return bool(await db.run(query, turn))


def _task(db: Db, row: Row) -> StoredTask:
    return StoredTask(db.vault.open(row[1], Card), db.vault.open(row[2], TaskProgress), *row[3:])
