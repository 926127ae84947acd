"""The `/v1/tasks` routes. Each handler's docstring and types go into the OpenAPI document."""

from typing import Annotated, Literal

from aiohttp import web
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from turnkeeper.core.entries import TurnOptions
from turnkeeper.features.board.board import Board, Task
from turnkeeper.features.board.queries import Card, TaskState, author_of
from turnkeeper.gateway.http import inputs
from turnkeeper.gateway.http.inputs import KEY_HEADER, KEY_STATUSES, Input, Page, User, UserPaging
from turnkeeper.gateway.http.routes import Routes, Sent, route
from turnkeeper.service.service import Service


class NewTask(Input, frozen=True):
    title: str
    body: str = ""
    parents: tuple[str, ...] = ()
    assignee: Annotated[str, Meta(description="The name of a profile")] | None = None
    workspace: Annotated[str, Meta(description="Default: a folder of its own")] | None = None
    deliver: Annotated[tuple[str, ...], Meta(description="The targets that are told when it is done or blocked")] = ()
    triage: Annotated[bool, Meta(description="Hold it until it is unblocked")] = False
    user: User = None


class TaskChanges(Input, frozen=True):
    title: str | UnsetType = UNSET
    body: str | UnsetType = UNSET
    parents: tuple[str, ...] | None = None
    assignee: str | UnsetType | None = UNSET
    deliver: tuple[str, ...] | UnsetType = UNSET
    state: Literal["archived"] | None = None


class NewComment(Input, frozen=True):
    text: str


class TaskQuery(UserPaging, frozen=True):
    state: TaskState | None = None


class TaskRoutes(Routes):
    @route("POST", "/v1/tasks", {201: "Saved"} | KEY_STATUSES, headers=KEY_HEADER)
    async def add_task(self, service: Service, request: web.Request, body: NewTask) -> Sent[Task]:
        """Put a task on the board."""
        card = Card(body.title, body.body, TurnOptions(agent=body.assignee, workspace=body.workspace), body.deliver)
        key = inputs.idempotency_key(request)
        task, is_new = await Board(service.acting_for(body.user)).add_once(
            card, body.parents, triage=body.triage, key=key
        )
        return Sent(201 if is_new else 200, task)

    @route("GET", "/v1/tasks")
    async def list_tasks(self, service: Service, query: TaskQuery) -> Page[Task]:
        """List tasks, newest first."""
        found, rest = await Board(service.acting_for(query.user)).listed(
            query.state, query.limit, inputs.numeric_cursor(query.after)
        )
        return inputs.numbered_page(found, rest)

    @route("GET", "/v1/tasks/{task}")
    async def get_task(self, service: Service, task: str) -> Task:
        """Fetch a task, with its runs."""
        return await Board(service).get(task)

    @route("PATCH", "/v1/tasks/{task}")
    async def change_task(self, service: Service, task: str, body: TaskChanges) -> Task:
        """Change or archive a task. Parents that would make a cycle are refused."""
        changes = {key: value for key, value in inputs.given_fields(body).items() if key in Card.__struct_fields__}

        def edit(card: Card) -> Card:
            options = card.options if body.assignee is UNSET else replace(card.options, agent=body.assignee)
            return replace(card, **changes, options=options)

        if changes or body.parents is not None or body.assignee is not UNSET:
            await Board(service).edit(task, edit, body.parents)
        return await (Board(service).archive(task) if body.state else Board(service).get(task))

    @route("POST", "/v1/tasks/{task}/unblock", {200: "It may run again", 409: "It is neither blocked nor in triage"})
    async def unblock_task(self, service: Service, task: str) -> Task:
        """Free a blocked or triage task, and reset its count of failures."""
        return await Board(service).unblock(task)

    @route("POST", "/v1/tasks/{task}/comments", {201: "Added"} | KEY_STATUSES, headers=KEY_HEADER)
    async def comment_on_task(self, service: Service, request: web.Request, task: str, body: NewComment) -> Sent[Task]:
        """Add a comment, which the task's next run reads."""
        author, key = author_of(service.principal.user), inputs.idempotency_key(request)
        commented, is_new = await Board(service).comment(task, author, body.text, key=key)
        return Sent(201 if is_new else 200, commented)
