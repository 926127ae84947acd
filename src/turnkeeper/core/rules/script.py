"""A turn's script runs first, and at most once. Its output is the answer, or is given to the model."""

import msgspec

from turnkeeper.core import media_lines
from turnkeeper.core.actions import Action, Append, DecisionContext, End
from turnkeeper.core.endings import Answer, Reason
from turnkeeper.core.entries import NO_OUTPUT, Outcome, ScriptCalled
from turnkeeper.core.messages import Call
from turnkeeper.core.state import State

TOOL = "script"


class _Gate(msgspec.Struct, frozen=True):
    """A last line by which a script that prints something can still say that there is nothing to do."""

    wake_agent: bool = msgspec.field(default=True, name="wakeAgent")


def call(turn: State, context: DecisionContext) -> Action | None:
    if (script := turn.accepted.script) is None or turn.open_calls or turn.script_result:
        return None
    arguments = msgspec.json.encode({"command": script.command}).decode()
    keeps_tags = media_lines.TOOL not in context.policy.tools
    return Append(ScriptCalled(context.now, Call(f"script{turn.tool_calls}", TOOL, arguments), keeps_tags))


def ended(turn: State, context: DecisionContext) -> Action | None:
    if (script := turn.accepted.script) is None or (result := turn.script_result) is None:
        return None
    if result.outcome is Outcome.UNKNOWN:
        return End(Reason.EFFECT_UNKNOWN)
    if result.outcome is not Outcome.OK:
        return End(Reason.SCRIPT_FAILED, error=result.text)
    if turn.accepted.may_be_silent and not script.has_backlog and _has_nothing_to_say(result.text):
        return End(Reason.SILENT)
    return End(Reason.ANSWERED, Answer(result.text.rstrip().lstrip("\n"), "final")) if script.is_alone else None


def _has_nothing_to_say(output: str) -> bool:
    if output.strip() in (NO_OUTPUT, "[SILENT]"):
        return True
    try:
        return not msgspec.json.decode(output.rstrip().rpartition("\n")[2], type=_Gate).wake_agent
    except (msgspec.DecodeError, RecursionError):
        return False
