"""The stored tasks. Take the lock `LOCK` before changing any of them."""

import json
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from turnkeeper.core.entries import Exposure, TurnOptions
from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.messages import Record
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import instant
from turnkeeper.store.feature_rows import reserve
from turnkeeper.store.keys import Key, KeyedTable
from turnkeeper.store.notifications import Notification
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

LOCK = "tasks"
SESSION = "board:"
TASK_KEYS = KeyedTable("tasks", "id", "another task,")
COMMENT_KEYS = KeyedTable("task_comments", "task", "another comment, on task")
TaskState = Literal["triage", "todo", "ready", "running", "blocked", "done", "archived"]
RunOutcome = Literal["completed", "timed_out", "failed", "blocked"]

_SELECT = "SELECT n, card, progress, id, state, created_at, updated_at, turn, trouble, space FROM tasks"


class TasksChanged(Notification, frozen=True):
    pass


class Card(Record, frozen=True):
    title: str
    body: str = ""
    options: TurnOptions = field(default=TurnOptions(), name="choices")
    deliver: tuple[str, ...] = ()  # where its creator is notified that it is done or blocked
    generation: int = 0  # how many tasks' workers lie between it and a person
    exposure: Exposure = Exposure()  # of the session that wrote it
    is_from_a_chat: bool = False  # then the tasks that it makes keep its profile


class TaskProgress(Record, frozen=True):
    failures: int = 0  # since it was last unblocked
    result: str = ""  # or the partial answer, for the next run
    is_complete: bool = False
    is_in_doubt: bool = False  # a run's call was cut off, and its effect is unknown
    blocked_for: str = ""
    summary: str = ""  # what the open run's worker has passed to kanban_complete
    obstacle: str = ""  # what that worker has passed to kanban_block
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
    space: str = OWNER

    @property
    def session(self) -> str:
        return SESSION + self.id


class Comment(Struct, frozen=True):
    author: str
    text: str
    created_at: str


class Related(Struct, frozen=True):
    """What other tables hold of a task, oldest first."""

    parents: list[str] = []
    comments: list[Comment] = []
    runs: dict[int, RunOutcome | None] = {}  # by the turn's number
    failed: list[str] = []  # the turns that a triage card stands for


async def save(db: Db, task: StoredTask, now: float) -> None:
    task.updated_at = now
    query = """INSERT INTO tasks (card, progress, id, state, created_at, updated_at, turn, trouble, space)
               VALUES ($card, $progress, $task.id, $task.state, $task.created_at, $now, $task.turn, $task.trouble,
                       $task.space)
               ON CONFLICT (id) DO UPDATE SET
                   card = $card, progress = $progress, state = $task.state, updated_at = $now, turn = $task.turn"""
    await db.run(query, card=db.vault.seal(task.card), progress=db.vault.seal(task.progress), task=task, now=now)
    db.notify(TasksChanged())


async def save_new(db: Db, task: StoredTask) -> None:
    await db.lock(LOCK)
    await reserve(db, task.session, task.space, "board", task.created_at)
    await save(db, task, task.created_at)


async def one(db: Db, task: str) -> StoredTask:
    for row in await db.run(f"{_SELECT} WHERE id = $task", task=task):
        return _task(db, row)
    raise no_such_task(task)


def no_such_task(task: str) -> NotFoundError:
    return NotFoundError(f"There is no task {one_line(task, 60)}. List the tasks to see their ids.")


async def space_of(db: Db, task: str) -> str | None:
    return await db.value("SELECT space FROM tasks WHERE id = $task", task=task)


async def held(db: Db, task: str) -> StoredTask:
    await db.lock(LOCK)
    return await one(db, task)


async def listed(
    db: Db, space: str | None, state: str | None, limit: int, after: int | None = None
) -> tuple[list[StoredTask], int | None]:
    rows, rest = await page(db, _SELECT, limit, after, state=state, space=space)
    return [_task(db, row) for row in rows], rest


async def with_ended_runs(db: Db) -> list[str]:
    ended = "NOT EXISTS (SELECT 1 FROM turns WHERE turns.id = tasks.turn AND ended_at IS NULL)"
    return _undamaged(db, await db.column(f"SELECT id FROM tasks WHERE turn IS NOT NULL AND {ended}"))


async def to_start(db: Db, most_workers: int) -> list[str]:
    working = _undamaged(db, await db.column("SELECT id FROM tasks WHERE turn IS NOT NULL"))
    room = max(most_workers - len(working), 0)
    query = "SELECT id FROM tasks WHERE state = 'ready' AND turn IS NULL ORDER BY n LIMIT $most"
    return _undamaged(db, await db.column(query, most=room + len(db.condition.set_aside)))[:room]


def _undamaged(db: Db, ids: Sequence[str]) -> list[str]:
    return [task for task in ids if SESSION + task not in db.condition.set_aside]


async def card_for(db: Db, trouble: str) -> StoredTask | None:
    query = f"{_SELECT} WHERE trouble = $trouble AND state <> 'done' AND state <> 'archived'"
    return next((_task(db, row) for row in await db.run(query, trouble=trouble)), None)


async def parents(db: Db, task: str) -> list[StoredTask]:
    query = f"{_SELECT} WHERE id IN (SELECT parent FROM task_parents WHERE task = $task) ORDER BY n"
    return [_task(db, row) for row in await db.run(query, task=task)]


async def waiting_children(db: Db, task: str) -> list[StoredTask]:
    query = f"{_SELECT} WHERE state = 'todo' AND id IN (SELECT task FROM task_parents WHERE parent = $task)"
    return [_task(db, row) for row in await db.run(query, task=task)]


async def set_parents(db: Db, task: str, wanted: Sequence[str]) -> None:
    await db.run("DELETE FROM task_parents WHERE task = $task", task=task)
    for parent in dict.fromkeys(wanted):
        await db.run("INSERT INTO task_parents (task, parent) VALUES ($task, $parent)", task=task, parent=parent)


async def is_its_own_ancestor(db: Db, task: str) -> bool:
    query = """WITH RECURSIVE above (id) AS (
                   SELECT parent FROM task_parents WHERE task = $task
                   UNION SELECT parent FROM task_parents JOIN above ON task = above.id)
               SELECT 1 FROM above WHERE id = $task"""
    return bool(await db.run(query, task=task))


def author_of(user: str) -> str:
    """How a user's comment is signed. No user's name can pass for the operator's or a worker's."""
    return "operator" if user == OWNER else f"user {user}"


async def add_comment(db: Db, task: str, author: str, text: str, now: float, key: Key | None = None) -> None:
    query = """INSERT INTO task_comments (task, author, body, created_at, dedup_key, digest)
               VALUES ($task, $author, $body, $now, $key, $digest)"""
    body = db.vault.seal(text)
    await db.run(query, task=task, author=author, body=body, now=now, key=key and key.hashed, digest=key and key.digest)


async def comments(db: Db, task: str) -> list[Comment]:
    rows = await db.run("SELECT author, body, created_at FROM task_comments WHERE task = $task ORDER BY n", task=task)
    return [_comment(db, row) for row in rows]


def _comment(db: Db, row: Row) -> Comment:
    return Comment(row.author, db.vault.open(row.body, str), instant(row.created_at))


async def link(db: Db, task: str, role: Literal["run", "failure"], turn: str) -> None:
    query = "INSERT INTO task_turns (turn, role, task) SELECT n, $role, $task FROM turns WHERE id = $turn"
    await db.run(query, turn=turn, role=role, task=task)


async def set_outcome(db: Db, turn: str, outcome: RunOutcome) -> None:
    query = "UPDATE task_turns SET outcome = $to WHERE role = 'run' AND turn = (SELECT n FROM turns WHERE id = $turn)"
    await db.run(query, turn=turn, to=outcome)


async def related(db: Db, tasks: Sequence[str], most_turns: int) -> dict[str, Related]:
    """Reads what belongs to a page of tasks at once. Each gets its latest `most_turns` in each role."""
    found, names = {task: Related() for task in tasks}, json.dumps(tasks)
    query = f"SELECT task, parent FROM task_parents JOIN tasks ON id = parent WHERE task {db.is_among_names} ORDER BY n"
    for task, parent in await db.run(query, names=names):
        found[task].parents.append(parent)
    query = f"SELECT task, author, body, created_at FROM task_comments WHERE task {db.is_among_names} ORDER BY n"
    for row in await db.run(query, names=names):
        found[row.task].comments.append(_comment(db, row))
    query = f"""SELECT task, role, turn, (SELECT id FROM turns WHERE n = turn) AS id, outcome
                FROM (SELECT *, row_number() OVER (PARTITION BY task, role ORDER BY turn DESC) AS place
                      FROM task_turns WHERE task {db.is_among_names}) latest WHERE place <= $most ORDER BY turn"""
    for row in await db.run(query, names=names, most=most_turns):
        if row.role == "run":
            found[row.task].runs[row.turn] = row.outcome
        else:
            found[row.task].failed.append(row.id)
    return found


async def needs_no_card(db: Db, turn: str) -> bool:
    """Whether the turn has a triage card already, or works on a triage card itself or by delegation."""
    query = """WITH RECURSIVE line (n, parent) AS (
                   SELECT n, parent FROM turns WHERE id = $turn
                   UNION SELECT turns.n, turns.parent FROM turns JOIN line ON turns.id = line.parent)
               SELECT 1 FROM line JOIN task_turns ON task_turns.turn = line.n JOIN tasks ON tasks.id = task
               WHERE trouble IS NOT NULL AND (role = 'run' OR line.n = (SELECT n FROM turns WHERE id = $turn))"""
    return bool(await db.run(query, turn=turn))


def _task(db: Db, row: Row) -> StoredTask:
    """The row says whose a task is, since a task can change hands."""
    card = db.vault.open(row.card, Card)
    card = replace(card, options=card.options.in_space(row.space))
    return row.into(StoredTask, card=card, progress=db.vault.open(row.progress, TaskProgress))
