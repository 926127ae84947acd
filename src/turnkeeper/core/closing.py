"""The entries that end a turn. Every ending, from wherever it comes, is built here."""

from collections.abc import Sequence
from typing import NamedTuple

from turnkeeper.core import answers
from turnkeeper.core.actions import End
from turnkeeper.core.doubt import effects_of
from turnkeeper.core.endings import MEANINGS, Failure, Reason, Status
from turnkeeper.core.entries import Ended, Entry, Outcome, ToolFinished
from turnkeeper.core.omissions import NOTICES
from turnkeeper.core.state import OpenCall, State
from turnkeeper.core.text import clean, clip, one_line

_LONGEST_REPORT = 40_000
_KILLED = "A command was killed at its timeout, and may have had its effect. Check before you repeat it."


class Begun(NamedTuple):
    """A call with an effect that a child turn has started, of which its parent has had no report."""

    subtask: str  # the parent's call
    tool: str
    effects: frozenset[str]


def closing(turn: State, end: End, now: float, begun: Sequence[Begun] = ()) -> list[Entry]:
    """A result for every open call, then the ending."""
    meaning = MEANINGS[end.reason]
    notice = end.notice or (meaning.notice and meaning.notice.format(limit=end.limit))
    if notice and meaning.status is Status.FAILED and _was_left_at_a_remote(turn):
        notice += " The remote agent may have gone on with it, so check there first."
    if notice and turn.restored:
        notice += " This turn was restored from a backup, and may have finished after the backup was taken."
    error = None
    if meaning.status is Status.FAILED:
        error = Failure(one_line(clean(end.error or notice or end.reason), 1000), meaning.retryable)
    remarks = (_doubt(turn, end), _killed(turn), _unreported(begun), *(NOTICES[what] for what in turn.omitted))
    notice = " ".join(filter(None, (notice, *remarks))) or None
    boundary = _boundary(turn, end) if turn.tail and meaning.status is not Status.COMPLETED else None
    answer = end.answer or (answers.streamed(turn) if meaning.status is Status.STOPPED else None)
    ended = Ended(now, end.reason, answer, notice, error, boundary, turn.tail, end.max_steps)
    return [*(_last_result(one, begun, now) for one in turn.open_calls.values()), ended]


def report(call: str, child: State, ending: Ended) -> ToolFinished:
    """A child turn's ending, as the result of the call that delegated it."""
    parts = [clip(ending.answer.text, _LONGEST_REPORT)] if ending.answer else []
    if is_unfinished := ending.reason.status is not Status.COMPLETED:
        cause = f" {ending.error.message}" if ending.error else ""
        parts.append(f"[The delegated task ended unfinished: {ending.reason}.{cause}]")
    is_cut_off = child.remote_requests > 0 or any(one.may_have_had_effect for one in child.open_calls.values())
    if child.effect_unknown or is_cut_off or child.cut_short:
        parts.append("[The effect of one of its calls is unknown. Check what happened before you repeat it.]")
    return ToolFinished(
        ending.at,
        call,
        Outcome.FAILED if is_unfinished else Outcome.OK,
        "\n\n".join(parts) or "(no output)",
        cost_usd=child.cost,
        seconds=child.seconds + max(ending.at - child.last_at, 0),
        effect_unknown=child.effect_unknown or (is_cut_off and ending.reason is Reason.SHUTDOWN),
        effects=child.cut_short,
        outside=child.has_read_outside,
    )


def _doubt(turn: State, end: End) -> str | None:
    """The person is told by us, since the model may take an unknown outcome for a failure."""
    cut_off = (one.call.name for one in turn.open_calls.values() if one.may_have_had_effect)
    if not (tools := ", ".join(dict.fromkeys((*turn.unknown_tools, *cut_off)))):
        return None
    if end.reason is Reason.EFFECT_UNKNOWN:
        return f"The call was to {tools}."
    return f"A call to {tools} was cut off, and may or may not have had its effect. Check before you repeat it."


def warning(turn: State, begun: Sequence[Begun]) -> str:
    """For a chat, which gets no notice of a turn that its next message has interrupted. Most often there is none."""
    started = (one for one in turn.open_calls.values() if one.started)
    is_in_doubt = turn.unknown_tools or any(one.checked and effects_of(one.call, one.checked) for one in started)
    remarks = (_doubt(turn, End(Reason.SUPERSEDED)) if is_in_doubt else None, _killed(turn), _unreported(begun))
    return " ".join(remark for remark in remarks if remark)


def _killed(turn: State) -> str:
    return _KILLED if turn.cut_short else ""


def _unreported(begun: Sequence[Begun]) -> str:
    tools = ", ".join(dict.fromkeys(one.tool for one in begun))
    return tools and f"A delegated task was cut off after it had called {tools}. Check before you repeat it."


def _was_left_at_a_remote(turn: State) -> bool:
    return turn.remote_requests > 0 or bool(
        turn.remote_result and turn.remote_result.effect_unknown and not turn.remote_result.notice
    )


def _last_result(one: OpenCall, begun: Sequence[Begun], now: float) -> ToolFinished:
    if one.started:
        text = "The turn ended while this call was running. Its outcome is unknown: it may have had its effect."
        effects = {effect for each in begun if each.subtask == one.call.id for effect in each.effects}
        return ToolFinished(now, one.call.id, Outcome.UNKNOWN, text, effects=tuple(sorted(effects)))
    return ToolFinished(now, one.call.id, Outcome.SKIPPED, "Not run: the turn ended first.")


def _boundary(turn: State, end: End) -> str:
    is_remote = turn.remote_requests or (turn.remote_result and turn.remote_result.outcome != "not_configured")
    if any(one.started for one in turn.open_calls.values()) or turn.effect_unknown or is_remote:
        tools = "A tool may have run, in whole or in part."
    else:
        tools = "The tool results above show what ran." if turn.tools_ran else "No tool ran."
    if turn.restored:
        tools = "It was restored from a backup, and may have done more after that backup than is shown above."
    return f"[This turn ended unfinished: {end.reason}. {tools} I will not go on with it unless I am asked to.]"
