"""Tasks in brief, for the `kanban_list` tool and the chat command `/tasks`."""

from typing import get_args

from msgspec import Struct

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import clip, fenced, one_line
from turnkeeper.core.turns import instant
from turnkeeper.features.board import queries
from turnkeeper.features.board.queries import StoredTask, TaskState
from turnkeeper.service.service import Service
from turnkeeper.store.protocol import Db

_MOST_URGENT_FIRST = ("blocked", "running", "ready", "todo", "triage", "done")
_MOST_IN_A_CHAT = 20
_BRIEF, _LONGEST_IN_A_CHAT = 300, 3000  # characters of a result


class Brief(Struct, frozen=True, omit_defaults=True):
    id: str
    title: str
    state: TaskState
    updated_at: str
    blocked_for: str = ""
    result: str = ""


async def briefs(db: Db, service: Service, state: str | None, most: int) -> tuple[list[Brief], bool]:
    """The tasks of the principal's space, and whether there are more. Archived tasks are listed only on request."""
    tasks: list[StoredTask] = []
    for one in (state,) if state else _MOST_URGENT_FIRST:
        if len(tasks) <= most:
            tasks += (await queries.listed(db, service.principal.space, one, most + 1 - len(tasks)))[0]
    return [_brief(task, service, _BRIEF) for task in tasks[:most]], len(tasks) > most


async def listing(db: Db, service: Service, arguments: str) -> str:
    """The reply to `/tasks`, `/tasks STATE` or `/tasks ID`."""
    if not (wanted := arguments.strip("` ")) or wanted.lower() in get_args(TaskState):
        found, has_more = await briefs(db, service, wanted.lower(), _MOST_IN_A_CHAT)
        more = [f"These are the first {_MOST_IN_A_CHAT}. To narrow the list, send /tasks STATE."] * has_more
        return "\n\n".join([*map(_item, found), *more]) or f"There are no {f'{wanted.lower()} ' * bool(wanted)}tasks."
    if await queries.space_of(db, wanted) != service.principal.space:
        states = ", ".join(get_args(TaskState))
        raise InvalidInputError(f"After /tasks, write the id of a task of yours, or one of these states: {states}.")
    return _item(_brief(await queries.one(db, wanted), service, _LONGEST_IN_A_CHAT))


def _brief(task: StoredTask, service: Service, most: int) -> Brief:
    mask, progress = service.engine.vault.scanner.mask, task.progress
    blocked_for = clip(mask(progress.blocked_for), most) if task.state == "blocked" else ""
    result = clip(mask(progress.result), most) if progress.is_complete or task.state == "done" else ""
    return Brief(task.id, one_line(mask(task.card.title)), task.state, instant(task.updated_at), blocked_for, result)


def _item(task: Brief) -> str:
    text = "\n".join(filter(None, (task.title, task.blocked_for, task.result)))
    return f"`{task.id}` is {task.state}\n{fenced(text)}"
