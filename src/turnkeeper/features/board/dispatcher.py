"""The leader's background task that starts ready tasks, and records the outcome of each run that ends."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from turnkeeper.config.users import Space
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConfigError, DamageError, NotFoundError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import clip
from turnkeeper.features.board import queries
from turnkeeper.features.board.flow import WORKER, finish_run, notify_hooks
from turnkeeper.features.board.queries import StoredTask
from turnkeeper.features.board.settings import BOARD
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.runtime.wakeup import Wakeup
from turnkeeper.service.service import Service
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.prefetch import Prefetched
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Submission

_ROLE = (
    "You are working on a task of a board. Nobody can be asked. Your final reply is the task's result, and is handed "
    "to the tasks that wait for it. If you cannot go on without a person, call kanban_block."
)
_LONGEST_RESULT = 20_000
_Workspaces = Callable[[str, TurnOptions], tuple[TurnOptions, bool]]


class TaskDispatcher:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._engine, self._settings = gateway, gateway.engine, BOARD.of(gateway.engine.home.settings)
        self._wakeup = Wakeup(gateway.engine, queries.TasksChanged, origin="board")

    async def run(self) -> None:
        while True:
            self._wakeup.reset()
            if await self._engine.store.read(self._has_work):
                workspaces = Prefetched(self._with_workspace)
                for task_id in await self._engine.store.read(self._to_start):
                    with contextlib.suppress(NotFoundError, DamageError):  # The write deals with both.
                        workspaces.fetch(task_id, (await self._engine.store.read(queries.one, task_id)).card.options)
                await workspaces.write(self._engine.store, self._dispatch, workspaces, self._engine.clock.now())
            await self._wakeup.wait()

    async def _to_start(self, db: Db) -> list[str]:
        return [] if self._gateway.leaving else await queries.to_start(db, self._settings.max_workers)

    async def _has_work(self, db: Db) -> bool:
        return bool(await queries.with_ended_runs(db) or await self._to_start(db))

    async def _dispatch(self, db: Db, workspaces: _Workspaces, now: float) -> None:
        await db.lock(queries.LOCK)
        for task_id in await queries.with_ended_runs(db):
            _set_aside_if_damaged(db, task_id, await unless_damaged(db, self._finish, task_id, now))
        for task_id in await self._to_start(db):
            _set_aside_if_damaged(db, task_id, await unless_damaged(db, self._start, task_id, workspaces, now))

    async def _finish(self, db: Db, task_id: str, now: float) -> None:
        await finish_run(db, await queries.one(db, task_id), self._engine, now)

    async def _start(self, db: Db, task_id: str, workspaces: _Workspaces, now: float) -> None:
        """Admit a run. If the task's options are now invalid, the run fails and counts as a failure."""
        task = await queries.one(db, task_id)
        options, has_own_folder = workspaces(task.id, task.card.options)
        if has_own_folder:
            task.card = replace(task.card, options=options)
        submission = Submission(
            text=await _prompt(db, task),
            session=task.session,
            options=replace(options, instructions=_ROLE),
            exposure=task.card.exposure,
            fresh=True,
            on_gateway=True,
            zone=self._engine.zone(options.user),
        )
        admitted = await Service(self._engine, WORKER).within(db).admit(submission)
        task.turn, task.state = admitted.turn, "running"
        await queries.link(db, task.id, "run", task.turn)
        await queries.save(db, task, now)
        await notify_hooks(db, "claimed", task, task.turn, now)

    def _with_workspace(self, task_id: str, options: TurnOptions) -> tuple[TurnOptions, bool]:
        """Return the options with a workspace, and whether that is the task's own `tasks/ID`, which is the default."""
        with contextlib.suppress(ConfigError, OSError):
            if options.workspace is None:
                folder = Path(self._engine.builder.choose(options).workspace or "", "tasks", task_id)
                options = replace(options, workspace=str(folder))
            folder, is_open = Path(options.workspace or ""), self._engine.builder.may_work_in(options)
            if is_open and folder.match(f"tasks/{task_id}"):  # it may have been cleaned up
                if options.space != OWNER:
                    Space(options.space).workspace(self._engine.home.path).mkdir(parents=True, exist_ok=True)
                folder.parent.mkdir(exist_ok=True)
                folder.mkdir(exist_ok=True)
                return options, True
        return options, False


def _set_aside_if_damaged(db: Db, task_id: str, damage: DamageError | None) -> None:
    if damage:
        db.condition.set_aside.add(queries.SESSION + task_id)
        db.notify(queries.TasksChanged())  # another task may take its place


async def _prompt(db: Db, task: StoredTask) -> str:
    parts = [task.card.title, task.card.body]
    for parent in await queries.parents(db, task.id):
        result = clip(parent.progress.result, _LONGEST_RESULT) or "(It was archived without one.)"
        if parent.progress.result and not parent.progress.is_complete:
            result = f"(It was archived unfinished. This is how far it got.)\n\n{result}"
        files = f"\n\nIts files are in {parent.card.options.workspace}." if parent.card.options.workspace else ""
        parts.append(f'## The result of the task "{parent.card.title}"\n\n{result}{files}')
    if task.progress.result:
        parts.append(f"## How far an earlier run got\n\n{clip(task.progress.result, _LONGEST_RESULT)}")
    if task.progress.is_in_doubt:
        parts.append("An earlier run was cut off in a call that may have had its effect. Check before repeating it.")
    if comments := await queries.comments(db, task.id):
        listed = "\n".join(f"- {comment.author}: {comment.text}" for comment in comments)
        parts.append(f"## Comments\n\n{clip(listed, _LONGEST_RESULT)}")
    return "\n\n".join(filter(None, parts))
