"""The tasks on Hermes' boards. Unfinished ones arrive blocked, so that nothing runs until a person says so."""

import time
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from turnkeeper.config.yaml import read_mapping
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import clean, count, one_line
from turnkeeper.features.board import queries
from turnkeeper.features.board.queries import Card, StoredTask, TaskProgress, TaskState
from turnkeeper.features.hermes.databases import Snapshot, snapshot_of
from turnkeeper.features.hermes.move import DELETED, Json, Loss, Move, seconds
from turnkeeper.features.hermes.people import UNKNOWN, People, Place
from turnkeeper.features.hermes.toolsets import Toolsets
from turnkeeper.store import imported, keys
from turnkeeper.store.protocol import Db, Store

_HELD = "It was imported. Archive it in Hermes, then unblock it here."
_AS_THEY_ARE: dict[object, TaskState] = {"done": "done", "archived": "archived", "triage": "triage"}
_SETTINGS = ("assignee", "skills", "model_override", "branch_name", "tenant", "priority")  # kept as a comment
_AT_ONCE = 100
_WITH_ITS_MAKING = 60  # seconds within which a chat that follows a task is taken to have made it


class _Comment(NamedTuple):
    author: str
    text: str
    at: float


class _Imported(NamedTuple):
    task: StoredTask
    comments: list[_Comment]
    parents: list[str]


class _Saved(NamedTuple):
    outcome: Literal["new", "changed", "same", "deleted"]
    state: TaskState | None  # here, after the import


def boards(move: Move) -> dict[str, Path]:
    others = {file.parent.name: file for file in sorted(move.source.glob("kanban/boards/*/kanban.db"))}
    return {name: file for name, file in (others | {"default": move.source / "kanban.db"}).items() if file.is_file()}


async def move_tasks(move: Move, people: People, toolsets: Toolsets, store: Store | None) -> None:
    """`store` is None in a dry run on a home that has no store yet."""
    for name, file in boards(move).items():
        with move.attempt("task", f"board {name}"):
            with snapshot_of(file) as snapshot:
                board = _Board(move, name, people, toolsets)
                tasks = board.read(snapshot)
            saved: list[_Saved] = []
            for start in range(0, len(tasks), _AT_ONCE):
                some = tasks[start : start + _AT_ONCE]
                if store is None:
                    saved += (_Saved("new", one.task.state) for one in some)
                else:
                    saved += await (store.read if move.dry_run else store.write)(_save, some, move.dry_run)
            _report(move, f"board {name}", saved, board.notes)


def _report(move: Move, name: str, saved: list[_Saved], notes: list[str]) -> None:
    outcomes = Counter(one.outcome for one in saved)
    if outcomes["new"] or outcomes["changed"]:
        held, here = sum(one.state in ("blocked", "triage") for one in saved), len(saved) - outcomes["deleted"]
        amount = f"{count(here, 'task')}: {outcomes['new']} new, {outcomes['changed']} brought up to date."
        hint = [f"Held until you run `turnkeeper board unblock ID`: {held}."] * bool(held)
        move.moved("task", name, amount, *hint, *dict.fromkeys(notes))
    elif outcomes["same"]:
        move.report("task", name, "kept ours", "Its tasks are there already.")
    if outcomes["deleted"]:
        move.report("task", f"{count(outcomes['deleted'], 'deleted task')} of {name}", "not moved", DELETED)


class _Board:
    def __init__(self, move: Move, name: str, people: People, toolsets: Toolsets) -> None:
        self._move, self._name, self._people = move, name, people
        self._toolsets, self._tools = toolsets, dict[str, tuple[str, ...] | None]()
        self._is_shared = people.is_shared
        self.notes: list[str] = []

    def read(self, snapshot: Snapshot) -> list[_Imported]:
        """Parents come before their children."""
        comments, runs, followers = (
            _by_task(snapshot.table(name)) for name in ("task_comments", "task_runs", "kanban_notify_subs")
        )
        found = {}
        for row in snapshot.table("tasks"):
            task = self._task(row, runs[row["id"]], followers[row["id"]])
            found[row["id"]] = _Imported(task, self._comments(row, comments[row["id"]], task.created_at), [])
        for link in snapshot.table("task_links"):
            if (parent := found.get(link["parent_id"])) and (child := found.get(link["child_id"])):
                if parent.task.space == child.task.space:
                    child.parents.append(parent.task.id)
                else:  # A task is shown its parents' results.
                    self.notes.append(Loss("Links between different people's tasks were dropped."))
        if snapshot.table("task_attachments"):
            self.notes.append(Loss("Attachments stay in Hermes' folder."))
        by_id = {one.task.id: one for one in found.values()}
        try:
            return [
                by_id[task] for task in TopologicalSorter({k: one.parents for k, one in by_id.items()}).static_order()
            ]
        except CycleError:
            raise ConfigError(
                "Some of its tasks wait for each other. Unlink them in Hermes, and import again."
            ) from None

    def _task(self, row: Json, runs: list[Json], followers: list[Json]) -> StoredTask:
        made, state = seconds(row.get("created_at"), 0), _AS_THEY_ARE.get(row["status"], "blocked")
        self._people.chats.tasks[row["id"]] = place = self._place(row, followers, made)
        if place.account == UNKNOWN:
            self.notes.append(f"Tasks that cannot be traced to a person belong to the member {UNKNOWN}.")
        options = place.options(self._people.users)
        card = Card(one_line(clean(str(row["title"]))), clean(str(row.get("body") or "")), self._options(row, options))
        said = next((run["summary"] for run in reversed(runs) if run.get("summary")), "")
        why = f"{_HELD} It was {row['status']} there."
        if row["status"] == "blocked":
            why, said = f"{why} {said or row.get('last_failure_error') or ''}".strip(), ""
        progress = TaskProgress(
            result=clean(str(row.get("result") or said)),
            is_complete=state == "done" or (state == "archived" and bool(row.get("completed_at"))),
            is_in_doubt=row["status"] == "running",
            blocked_for=clean(why) if state == "blocked" else "",
        )
        task_id = "k_hermes" + keys.hashed(self._name, row["id"])[:14]
        return StoredTask(
            replace(card, is_from_a_chat=options.space != OWNER),
            progress,
            task_id,
            state,
            made,
            made,
            space=options.space,
        )

    def _place(self, row: Json, followers: list[Json], made: float) -> Place:
        chats = self._people.chats
        for one in followers:
            if seconds(one.get("created_at"), made) - made < _WITH_ITS_MAKING:
                return chats.of(one["platform"], str(one["chat_id"]), one.get("user_id"))
        return chats.of_session(row["session_id"], is_shared=self._is_shared) if row.get("session_id") else Place()

    def _options(self, row: Json, options: TurnOptions) -> TurnOptions:
        """A worker in Hermes has the terminal's toolsets of its assignee's profile."""
        if (assignee := str(row.get("assignee") or "default")) not in self._tools:
            file = self._move.source / "profiles" / Path(assignee).name / "config.yaml"
            own = Toolsets(self._move, self._toolsets.offered, read_mapping(file)) if file.is_file() else self._toolsets
            self._tools[assignee] = own.of_platform("cli").tools
        has_a_folder = options.space == OWNER and row.get("workspace_kind") == "dir" and row.get("workspace_path")
        return replace(
            options, tools=self._tools[assignee], workspace=clean(row["workspace_path"]) if has_a_folder else None
        )

    def _comments(self, row: Json, written: list[Json], made: float) -> list[_Comment]:
        comments = [
            _Comment(
                one_line(clean(str(one.get("author") or "hermes")), 60),
                clean(str(one["body"])),
                seconds(one.get("created_at"), made),
            )
            for one in written
        ]
        if settings := ", ".join(
            f"{key} {row[key]}" for key in _SETTINGS if row.get(key) not in (None, "", 0, "[]", "default")
        ):
            self.notes.append("Assignees, models, skills and priorities became comments.")
            comments.append(_Comment("import", clean(f"In Hermes it had: {settings}."), made))
        return comments


def _by_task(rows: list[Json]) -> defaultdict[object, list[Json]]:
    grouped = defaultdict[object, list[Json]](list)
    for row in rows:
        grouped[row["task_id"]].append(row)
    return grouped


async def _save(db: Db, tasks: list[_Imported], dry_run: bool) -> list[_Saved]:
    if not dry_run:
        await db.lock(queries.LOCK)
    return [await _save_one(db, one, dry_run) for one in tasks]


async def _save_one(db: Db, one: _Imported, dry_run: bool) -> _Saved:
    """A task that is still held as it was imported follows Hermes' when that is done. Any task gets new comments."""
    task, is_new = one.task, await queries.space_of(db, one.task.id) is None
    if is_new and await imported.remembered(db, [task.id]):
        return _Saved("deleted", None)
    ours = task if is_new else await queries.one(db, task.id)
    is_held = ours.state == "blocked" and ours.progress.blocked_for.startswith(_HELD)
    has_finished = is_held and task.state == "done"
    keyed = {keys.Key(keys.hashed(task.id, *comment), ""): comment for comment in one.comments}
    unseen = {key: comment for key, comment in keyed.items() if not await keys.made(db, queries.COMMENT_KEYS, key)}
    if not dry_run:
        if is_new:
            await queries.save_new(db, task)
            await imported.remember(db, task.id)
            await queries.set_parents(
                db, task.id, [parent for parent in one.parents if await queries.space_of(db, parent)]
            )
        if is_new or has_finished:  # Retention counts from now, so that it does not delete a finished task at once.
            await queries.save(db, replace(ours, state=task.state, progress=task.progress), time.time())
        for key, comment in unseen.items():
            await queries.add_comment(db, task.id, comment.author, comment.text, comment.at, key)
    state = task.state if has_finished else ours.state
    return _Saved("new" if is_new else "changed" if has_finished or unseen else "same", state)
