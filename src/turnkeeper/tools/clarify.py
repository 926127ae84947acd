"""`clarify`: a question for the person, whose answer is the result."""

from msgspec import Struct

from turnkeeper.tools.arguments import define
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError


class Clarify(Struct, frozen=True):
    question: str
    choices: list[str] = []


def clarify() -> Tool:
    description = "Ask the user a question and wait for the answer. Only when you cannot go on without it."
    return define("clarify", description, Clarify, _prepare, repeatable=True)


def _prepare(call: Clarify, context: Context) -> Prepared:
    if not call.question.strip():
        raise ToolError("The question is empty.")
    choices = [f"{number}. {choice}" for number, choice in enumerate(call.choices, 1)]
    return Prepared(_unanswered, question="\n".join([call.question.strip(), *choices]))


async def _unanswered() -> Output:
    """The fallback result, for a caller that runs the call instead of asking a person."""
    return Output("Nobody can be asked here. Decide yourself, and say what you assumed.", failed=True)
