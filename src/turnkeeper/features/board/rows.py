"""What deletion, retention and restores do to tasks."""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.people import GROUP
from turnkeeper.features.board import queries
from turnkeeper.features.board.queries import SESSION, StoredTask
from turnkeeper.store import deletion, system_events
from turnkeeper.store.feature_rows import Documents, FeatureRows, Spawned
from turnkeeper.store.protocol import Db

_BLOCKED_FOR = "It was restored from a backup, and may have run after the backup was taken. Check, then unblock it."
# A task that is closed, and whose result no open task is going to be given.
_IS_FINISHED = """state IN ('done', 'archived') AND turn IS NULL AND NOT EXISTS (
    SELECT 1 FROM task_parents JOIN tasks child ON child.id = task_parents.task
    WHERE parent = tasks.id AND child.state NOT IN ('done', 'archived'))"""


class TaskRows(FeatureRows):
    def documents(self) -> Documents:
        return {"tasks.card": queries.Card, "tasks.progress": queries.TaskProgress, "task_comments.body": str}

    async def lock(self, db: Db) -> None:
        await db.lock(queries.LOCK)

    async def spawned_by(self, db: Db, session: str) -> list[Spawned]:
        spawned = []
        for task in await deletion.made_in(db, session, "kanban_create", r"Task (\w+) is "):
            kept = f"Its task {task} is still needed, and stays. To delete it: sessions delete {SESSION}{task}"
            for is_finished in await db.column(f"SELECT {_IS_FINISHED} FROM tasks WHERE id = $task", task=task):
                spawned.append(Spawned(SESSION + task, None if is_finished else kept))
        return spawned

    async def forget_turns(self, db: Db, column: str, value: object) -> None:
        """A triage card quotes the error of its first turn, and an error may quote a message."""
        query = f"SELECT task, id FROM turns JOIN task_turns ON turn = n WHERE {column} = $value AND role = 'failure'"
        for task_id, turn in await db.run(query, value=value):
            task = await queries.held(db, task_id)
            if task.card.body.startswith(f"Turn {turn} "):
                task.card = replace(task.card, body="The first turn that failed in this way has been deleted.")
                await queries.save(db, task, task.updated_at)

    async def forget_sessions(self, db: Db, sessions: Sequence[str]) -> None:
        tasks = [session.removeprefix(SESSION) for session in sessions if session.startswith(SESSION)]
        for task in tasks:
            await db.run("DELETE FROM task_comments WHERE author = $author", author=f"worker of {task}")
            # A note that was stored before deliveries had a session names its task only in its text.
            query = f"DELETE FROM deliveries WHERE {deletion.IS_A_NOTE} AND replace(body, $mention, '') <> body"
            await db.run(query, mention=f'\\" ({task}) ')
        await system_events.forget(db, "task_id", tasks)

    async def forget_user(self, db: Db, user: str) -> list[str]:
        own = await db.column("SELECT id FROM tasks WHERE space = $user", user=user)
        in_groups = await _in_groups(db, user)
        for task in (*own, *in_groups):
            await _delete(db, await queries.held(db, task))
        await db.run("DELETE FROM task_comments WHERE author = $author", author=queries.author_of(user))
        return [SESSION + task for task in in_groups]

    async def hand_over(self, db: Db, session: str, space: str) -> list[str]:
        """A task names the chat that made it only as its target."""
        if ":" not in session:
            return []
        query = "SELECT id, card FROM tasks WHERE space <> $space AND replace(card, $target, '') <> card"
        moved = []
        for task, body in await db.run(query, space=space, target=f'"deliver":["{session}"]'):
            if (card := db.vault.open(body, queries.Card)).is_from_a_chat or card.options.is_anonymous:
                await db.run("UPDATE tasks SET space = $space WHERE id = $task", task=task, space=space)
                moved.append(SESSION + task)
        return moved

    async def leave_chat(self, db: Db, targets: Sequence[str], new_space: str, kept_in: str | None) -> None:
        """A task's result was meant for whoever was in the chat. It stays on the board."""
        query = "SELECT id FROM tasks WHERE space <> $space AND replace(card, $name, '') <> card"
        for target in targets:
            for task_id in await db.column(query, space=new_space, name=f'"{target}"'):
                task = await queries.held(db, task_id)
                task.card = replace(task.card, deliver=tuple(one for one in task.card.deliver if one != target))
                await queries.save(db, task, task.updated_at)

    async def merge_user(self, db: Db, old: str, new: str) -> None:
        await db.run("UPDATE tasks SET space = $new WHERE space = $old", old=old, new=new)
        for task_id in await _in_groups(db, old):
            task = await queries.held(db, task_id)
            task.card = replace(task.card, options=replace(task.card.options, user=new))
            await queries.save(db, task, task.updated_at)
        authors = {"old": queries.author_of(old), "new": queries.author_of(new)}
        await db.run("UPDATE task_comments SET author = $new WHERE author = $old", **authors)

    async def release(self, db: Db, session: str, reserved_for: str) -> bool:
        if reserved_for == "board":
            await _delete(db, await queries.held(db, session.removeprefix(SESSION)))
        return True

    async def finished_before(self, db: Db, instant: float, limit: int) -> list[str]:
        query = f"""SELECT name FROM tasks JOIN sessions ON name = $prefix || id
                    WHERE {_IS_FINISHED} AND tasks.updated_at < $instant AND sessions.updated_at < $instant
                      AND NOT EXISTS (SELECT 1 FROM turns WHERE session = name) LIMIT $limit"""
        return await db.column(query, instant=instant, prefix=SESSION, limit=limit)

    async def put_in_doubt(self, db: Db, now: float) -> None:
        for task_id in await db.column("SELECT id FROM tasks WHERE state IN ('todo', 'ready') ORDER BY n"):
            await _block(db, await queries.held(db, task_id), _BLOCKED_FOR, now)


async def _in_groups(db: Db, user: str) -> list[str]:
    """Returns the groups' tasks that run for this user."""
    rows = await db.run("SELECT id, card FROM tasks WHERE substr(space, 1, 1) = $group", group=GROUP)
    return [task for task, card in rows if db.vault.open(card, queries.Card, masked=True).options.user == user]


async def _delete(db: Db, task: StoredTask) -> None:
    """Tasks that wait for this one must neither wait for ever nor start without it, so a person has to decide."""
    for child in await queries.waiting_children(db, task.id) if task.state not in ("done", "archived") else ():
        await _block(db, child, f"It waited for the task {task.id}, which was deleted.", child.updated_at)
    await db.run("DELETE FROM task_parents WHERE task = $id OR parent = $id", id=task.id)
    await db.run("DELETE FROM task_turns WHERE task = $id", id=task.id)
    await db.run("DELETE FROM task_comments WHERE task = $id", id=task.id)
    await db.run("DELETE FROM tasks WHERE id = $id", id=task.id)
    db.notify(queries.TasksChanged())


async def _block(db: Db, task: StoredTask, why: str, now: float) -> None:
    task.state, task.progress = "blocked", replace(task.progress, blocked_for=why)
    await queries.save(db, task, now)
