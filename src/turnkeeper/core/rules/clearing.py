"""When the history nears the window, old tool results go first: that costs no model call, and keeps what was said."""

from collections.abc import Iterator

from turnkeeper.core import todo, windows
from turnkeeper.core.actions import Action, Append, DecisionContext
from turnkeeper.core.entries import ResultsCleared
from turnkeeper.core.messages import Assistant, Result
from turnkeeper.core.omissions import cleared
from turnkeeper.core.state import State
from turnkeeper.core.text import size
from turnkeeper.core.transcript import Transcript, estimate

_RECENT = 0.25  # the share of the room for messages in which results stay whole
_WORTHWHILE = 0.05  # saving less than this share of the room is not worth losing the prompt cache
_SMALL = 1000  # bytes; a cleared result is always smaller than this
# These results are instructions, a person's words, or work that is dear to do again. Only a summary replaces them.
_KEPT = frozenset({"skill_view", "clarify", "delegate_task"})


def clear(turn: State, context: DecisionContext) -> Action | None:
    policy, transcript = context.policy, context.transcript
    is_asked_to_summarise = turn.accepted.compact and not turn.model_calls
    if turn.compaction or is_asked_to_summarise or not policy.compaction:
        return None
    if not (turn.overflowed or windows.is_nearly_full(policy, turn.endpoint, transcript)):
        return None
    if policy.endpoint(turn.endpoint).is_remote_agent:
        return None
    # After an overflow, the real window may be smaller than the one that we know of.
    room = min(windows.room(policy, turn.endpoint, transcript), sum(map(estimate, transcript.messages)))
    old = list(_old_results(transcript, int(room * _RECENT)))
    gain = sum(estimate(result) - estimate(cleared(result)) for result in old)
    if not old or gain < room * _WORTHWHILE:
        return None
    return Append(ResultsCleared(context.now, tuple(result.call for result in old)))


def _old_results(transcript: Transcript, recent_tokens: int) -> Iterator[Result]:
    """The large results that the model has read, and that at least `recent_tokens` of other messages have followed."""
    read = transcript.read_messages
    tools = {call.id: call.name for one in read if isinstance(one, Assistant) for call in one.calls}
    latest_list = next((call for call, tool in reversed(tools.items()) if tool == todo.TOOL), None)
    following = sum(map(estimate, transcript.messages))
    for message in read:
        if (following := following - estimate(message)) < recent_tokens:
            return
        if not isinstance(message, Result) or size(message.text) < _SMALL:
            continue
        if tools.get(message.call) not in _KEPT and message.call != latest_list:
            yield message
