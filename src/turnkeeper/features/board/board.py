"""The operations on tasks, shared by the REST routes, the command line and the `kanban_*` tools."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import ConflictError, InvalidInputError
from turnkeeper.core.text import clean, one_line
from turnkeeper.core.turns import Turn, instant
from turnkeeper.features.board import queries
from turnkeeper.features.board.flow import WORKER, free_children, update_readiness
from turnkeeper.features.board.queries import Card, Comment, RunOutcome, StoredTask, TaskProgress, TaskState
from turnkeeper.service.service import Service
from turnkeeper.store import keys
from turnkeeper.store.ids import new_id
from turnkeeper.store.prefetch import Prefetched
from turnkeeper.store.protocol import Db

_MOST_RUNS, _MOST_FAILURES, _MOST_PARENTS = 100, 10, 100


class Run(Turn, frozen=True, kw_only=True):
    outcome: RunOutcome | None


class Task(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    body: str
    state: TaskState
    parents: list[str]
    assignee: str | None
    workspace: str | None
    deliver: tuple[str, ...]
    session: str
    user: str
    group: str | None
    failures: int
    blocked_for: str | None
    result: str | None  # a done task's answer, or the partial answer that the next run is given
    repeats: int  # how many failed turns a triage card stands for
    failed_turns: list[str]  # the ids of the latest of those turns
    runs: list[Run]
    comments: list[Comment]
    created_at: str
    updated_at: str


class Board:
    """Each operation is one transaction, on the tasks that the service's principal reaches."""

    def __init__(self, service: Service) -> None:
        self._service, self._engine, self._store = service, service.engine, service.engine.store

    async def add(self, card: Card, parents: Sequence[str] = (), *, triage: bool = False) -> Task:
        task, _ = await self.add_once(card, parents, triage=triage, key=None)
        return task

    async def add_once(self, card: Card, parents: Sequence[str], *, triage: bool, key: str | None) -> tuple[Task, bool]:
        """Return the task and whether it is new. A repeated request is not validated: its profile may be gone."""
        now, user = self._engine.clock.now(), self._service.principal.user
        request_key = keys.of(key, user=user, scope="task", request=(card, parents, triage))
        checked = Prefetched(self._checked)

        async def add(db: Db) -> tuple[Task, bool]:
            if first := await keys.made(db, queries.TASK_KEYS, request_key):
                return await self._view(db, await self._one(db, first)), False
            await self._service.within(db).check_targets(card.deliver)
            state: TaskState = "triage" if triage else "todo"
            task = StoredTask(
                checked(card, None),
                TaskProgress(),
                new_id("k", now),
                state,
                now,
                now,
                space=self._service.principal.space,
            )
            await queries.save_new(db, task)
            await _set_parents(db, task, parents)
            await queries.save(db, task, now)
            await keys.attach(db, queries.TASK_KEYS, task.id, request_key)
            return await self._view(db, task), True

        return await checked.write(self._store, add)

    async def get(self, task_id: str) -> Task:
        async def read(db: Db) -> Task:
            return await self._view(db, await self._one(db, task_id))

        return await self._store.read(read)

    async def listed(self, state: str | None, limit: int, after: int | None = None) -> tuple[list[Task], int | None]:
        async def read(db: Db) -> tuple[list[Task], int | None]:
            found, rest = await queries.listed(db, self._service.principal.scope, state, limit, after)
            return await self._views(db, found), rest

        return await self._store.read(read)

    async def edit(self, task_id: str, edit: Callable[[Card], Card], parents: Sequence[str] | None) -> Task:
        """Change the task's card, and its parents unless they are None. The change applies from the next run."""
        checked = Prefetched(self._checked)

        async def change(db: Db, task: StoredTask) -> None:
            wanted = edit(task.card)
            await self._service.within(db).check_targets(set(wanted.deliver) - set(task.card.deliver))
            if (wanted.title, wanted.body) != (task.card.title, task.card.body) or parents:
                await self._service.within(db).check_may_instruct(wanted.options, wanted.deliver)
            task.card = checked(wanted, task.card.options)
            if parents is not None:
                await _set_parents(db, task, parents)

        return await checked.write(self._store, self._change, task_id, change)

    async def unblock(self, task_id: str) -> Task:
        async def change(db: Db, task: StoredTask) -> None:
            if task.state not in ("blocked", "triage"):
                raise ConflictError(f"Task {task.id} is {task.state}. Only a blocked or triage task can be unblocked.")
            task.progress, task.state = replace(task.progress, failures=0, blocked_for=""), "todo"
            await update_readiness(db, task)

        return await self._store.write(self._change, task_id, change)

    async def archive(self, task_id: str) -> Task:
        """Archive the task and stop its run. Its children no longer wait for it."""

        async def change(db: Db, task: StoredTask) -> None:
            task.state, now = "archived", self._engine.clock.now()
            if task.turn:
                await self._service.within(db).stop(task.turn)
            await queries.save(db, task, now)
            await free_children(db, task, now)

        return await self._store.write(self._change, task_id, change)

    async def comment(self, task_id: str, author: str, text: str, *, key: str | None = None) -> tuple[Task, bool]:
        """Return the task and whether the comment is new, which it is unless the idempotency key was used before."""
        if not text.strip():
            raise InvalidInputError("The comment is empty.")
        now, user = self._engine.clock.now(), self._service.principal.user
        request_key = keys.of(key, user=user, scope=f"comment {task_id}", request=(author, text))

        async def add(db: Db) -> tuple[Task, bool]:
            is_new = await keys.made(db, queries.COMMENT_KEYS, request_key) is None
            task = await self._held(db, task_id)
            if is_new:
                await self._service.within(db).check_may_instruct(task.card.options, ())
                await queries.add_comment(db, task.id, author, clean(text), now, request_key)
                await queries.save(db, task, now)
            return await self._view(db, task), is_new

        return await self._store.write(add)

    async def report(self, task_id: str, turn: str, *, summary: str = "", obstacle: str = "") -> Task:
        """Record what a worker reports about its run. The report takes effect when the run ends."""

        async def change(db: Db, task: StoredTask) -> None:
            if task.turn != turn:
                raise ConflictError(f"This turn is not the run of task {task.id}.")
            task.progress = replace(task.progress, summary=clean(summary) or task.progress.summary)
            task.progress = replace(task.progress, obstacle=clean(obstacle) or task.progress.obstacle)

        return await self._store.write(self._change, task_id, change)

    async def _change(self, db: Db, task_id: str, change: Callable[[Db, StoredTask], Awaitable[None]]) -> Task:
        await change(db, task := await self._held(db, task_id))
        await queries.save(db, task, self._engine.clock.now())
        return await self._view(db, task)

    async def _one(self, db: Db, task_id: str) -> StoredTask:
        if not self._service.reaches((task := await queries.one(db, task_id)).space):
            raise queries.no_such_task(task_id)
        return task

    async def _held(self, db: Db, task_id: str) -> StoredTask:
        await db.lock(queries.LOCK)
        return await self._one(db, task_id)

    def _checked(self, card: Card, saved: TurnOptions | None) -> Card:
        if not card.title.strip():
            raise InvalidInputError("The title is empty. Say what is to be done.")
        card = replace(card, options=self._service.own_options(card.options, saved))
        is_unmoved = saved and card.options.workspace == saved.workspace  # only a new workspace is validated
        self._engine.builder.check_for_later(replace(card.options, workspace=None) if is_unmoved else card.options)
        deliver = self._engine.targets.checked(card.deliver)
        return replace(card, title=clean(card.title).strip(), body=clean(card.body), deliver=deliver)

    async def _view(self, db: Db, task: StoredTask) -> Task:
        return (await self._views(db, [task]))[0]

    async def _views(self, db: Db, tasks: list[StoredTask]) -> list[Task]:
        related = await queries.related(db, [task.id for task in tasks], _MOST_RUNS)
        runs = [n for one in related.values() for n in one.runs]
        turns = await Service(self._service.engine, WORKER).within(db).by_number(runs)
        return [self._shown(task, related[task.id], turns) for task in tasks]

    def _shown(self, task: StoredTask, related: queries.Related, turns: dict[int, Turn]) -> Task:
        card, progress, mask = task.card, task.progress, self._service.engine.vault.scanner.mask
        runs = [Run(**asdict(turns[n]), outcome=outcome) for n, outcome in related.runs.items() if n in turns]
        return Task(
            id=task.id,
            title=mask(card.title),
            body=mask(card.body),
            state=task.state,
            parents=related.parents,
            assignee=card.options.agent,
            workspace=card.options.workspace,
            deliver=card.deliver,
            session=task.session,
            user=card.options.user,
            group=card.options.group or None,
            failures=progress.failures,
            blocked_for=mask(progress.blocked_for) or None,
            result=mask(progress.result) or None,
            repeats=progress.repeats,
            failed_turns=related.failed[-_MOST_FAILURES:],
            runs=runs,
            comments=[replace(comment, text=mask(comment.text)) for comment in related.comments],
            created_at=instant(task.created_at),
            updated_at=instant(task.updated_at),
        )


async def _set_parents(db: Db, task: StoredTask, parents: Sequence[str]) -> None:
    if len(parents) > _MOST_PARENTS:
        raise InvalidInputError(f"A task has at most {_MOST_PARENTS} parents.")
    for parent in parents:
        if await queries.space_of(db, parent) != task.space:  # A task is given its parents' results.
            advice = "List the tasks to see their ids."
            raise InvalidInputError(f"The parent {one_line(parent, 60)} is no task of the same user. {advice}")
    await queries.set_parents(db, task.id, parents)
    if await queries.is_its_own_ancestor(db, task.id):
        raise InvalidInputError(f"Those parents make a cycle: task {task.id} would wait for itself.")
    await update_readiness(db, task)
