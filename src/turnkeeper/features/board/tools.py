"""The `kanban_*` tools."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.features.board import queries
from turnkeeper.features.board.queries import Card
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.arguments import define
from turnkeeper.tools.protocol import UNATTENDED, Context, Output, Prepared, Tool, ToolError

if TYPE_CHECKING:
    from turnkeeper.features.board.board import Board

A = TypeVar("A", bound=Struct)
_MOST_GENERATIONS = 3


class Complete(Struct, frozen=True):
    summary: str


class Block(Struct, frozen=True):
    reason: str


class Create(Struct, frozen=True):
    title: str
    body: str = ""
    parents: tuple[str, ...] = ()
    assignee: str | None = None


class Comment(Struct, frozen=True):
    body: str
    task_id: str = ""


class Kanban:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def tools(self) -> list[Tool]:
        of_a_worker = [
            self._tool(
                "kanban_complete", "Record this task's result. Then end with a reply.", Complete, self._complete
            ),
            self._tool("kanban_block", "Block this task until a person has dealt with the reason.", Block, self._block),
            self._tool("kanban_comment", "Comment on a task. Default: this one.", Comment, self._comment),
        ]
        create = self._tool(
            "kanban_create", "Put a task on the board, to be done in the background.", Create, self._create
        )
        return [
            replace(create, offered_to=lambda origin: origin == "board" or origin not in UNATTENDED),
            *(replace(tool, offered_to=lambda origin: origin == "board", is_essential=True) for tool in of_a_worker),
        ]

    @property
    def _board(self) -> "Board":
        from turnkeeper.features.board.board import Board

        return Board(self._engine)

    def _tool(self, name: str, description: str, shape: type[A], act: Callable[[A, Context], Awaitable[str]]) -> Tool:
        def prepare(call: A, context: Context) -> Prepared:
            async def run() -> Output:
                return Output(await act(call, context))

            return Prepared(run)

        return define(name, description, shape, prepare)

    async def _complete(self, call: Complete, context: Context) -> str:
        await self._board.report(_own_task(context), context.turn, summary=call.summary)
        return "Recorded. Now end with a short reply."

    async def _block(self, call: Block, context: Context) -> str:
        await self._board.report(
            _own_task(context), context.turn, obstacle=call.reason.strip() or "No reason was given."
        )
        return "The task will be blocked. Now end with a reply that says how far you got."

    async def _comment(self, call: Comment, context: Context) -> str:
        await self._board.comment(call.task_id or _own_task(context), f"worker of {_own_task(context)}", call.body)
        return "Added."

    async def _create(self, call: Create, context: Context) -> str:
        """With this turn's profile and tools, so that a task can do no more than its maker."""
        may_assign = context.options.agent is None or (context.origin == "board" and not context.options.confined)
        if call.assignee not in (None, context.options.agent) and not may_assign:
            raise ToolError(f"Tasks from here are done by the profile {context.options.agent}. Leave assignee out.")
        options = replace(context.options, agent=call.assignee or context.options.agent, workspace=None)
        card = Card(
            call.title, call.body, options, context.deliver, exposure=context.handed_on(f"{call.title} {call.body}")
        )
        if context.origin == "board":
            maker = (await self._engine.store.read(queries.one, _own_task(context))).card
            if maker.generation >= _MOST_GENERATIONS:
                raise ToolError("This task is too far from a person's to make more. Do the work yourself.")
            card = replace(card, deliver=maker.deliver, generation=maker.generation + 1)
        task = await self._board.add(card, call.parents)
        return f"Task {task.id} is {task.state}." + ("" if self._engine.is_gateway else " `turnkeeper serve` runs it.")


def _own_task(context: Context) -> str:
    return context.session.removeprefix(queries.SESSION)
