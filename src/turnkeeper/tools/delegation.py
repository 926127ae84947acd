"""`delegate_task`: a child turn does the work, and its answer is the result."""

from typing import Annotated

from msgspec import Meta, Struct

from turnkeeper.tools.arguments import define
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

DELEGATE = "delegate_task"
_ROLE = "[Another agent has delegated this to you. Nobody can be asked. Your final reply is all that it will see.]"


class Subtask(Struct, frozen=True):
    goal: str
    context: Annotated[str, Meta(description="All that it needs: it sees nothing of this conversation")] = ""


def delegate_task() -> Tool:
    description = "Have another agent with your tools do a task, and get its report. Several calls run side by side."
    return define(DELEGATE, description, Subtask, _prepare, repeatable=True)


def _prepare(call: Subtask, context: Context) -> Prepared:
    if not call.goal.strip():
        raise ToolError("The goal is empty.")
    parts = (call.goal.strip(), call.context.strip(), _ROLE)
    return Prepared(_undelegated, subtask="\n\n".join(filter(None, parts)))


async def _undelegated() -> Output:
    """The fallback result, for a caller that runs the call instead of starting a child turn."""
    return Output("Nothing can be delegated here. Do it yourself.", failed=True)
