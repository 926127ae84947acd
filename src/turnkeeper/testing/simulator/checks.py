"""Each sentence of the promise, held against what the world saw."""

from collections import Counter
from collections.abc import Iterator, Sequence

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Accepted, Delegated, Outcome, Replied, Steered, ToolFinished
from turnkeeper.core.turns import Turn
from turnkeeper.store.views import Record
from turnkeeper.testing.simulator.outside import HOOKS
from turnkeeper.testing.simulator.world import World

_EFFECTS = ("pay", "edit", "delete")


def breaches(world: World, records: Sequence[Record]) -> Iterator[str]:
    """`records` are oldest first."""
    turns = {record.turn.id: record.turn for record in records}
    inputs = Counter(turn.input for turn in turns.values() if turn.origin != "delegate")
    yield from (f"{text} has {count} turns." for text, count in inputs.items() if count > 1)
    for text, told in world.acknowledged.items():
        if [turns[one].input if one in turns else None for one in told] != [text]:
            yield f"{text} was acknowledged as {sorted(told)}, and is not stored so."
    yield from (f"The call {call} had its effect {times} times." for call, times in world.effects.items() if times > 1)
    unmarked = Counter((delivery, part) for _, delivery, part, is_marked, _ in world.arrivals if not is_marked)
    yield from (
        f"Part {part} of {delivery} came twice with no mark." for (delivery, part), n in unmarked.items() if n > 1
    )
    for record in records:
        problems = [*_of_ending(world, record, records), *_of_telling(world, record), *_of_results(world, record)]
        yield from (f"Turn {record.turn.id} ({record.turn.input}) {problem}." for problem in problems)


def _of_ending(world: World, record: Record, records: Sequence[Record]) -> Iterator[str]:
    turn = record.turn
    if turn.reason is None:
        yield f"is still {turn.status}"
    elif not _is_real(world, turn, records):
        yield f"ended as {turn.reason}, for which there was no cause"
    if turn.answer and turn.answer.text.replace("And ", "") not in ("", *world.said[turn.id]):
        yield "has an answer that the model never gave it"


def _is_real(world: World, turn: Turn, records: Sequence[Record]) -> bool:
    match turn.reason:
        case Reason.ANSWERED:
            return turn.answer is not None
        case Reason.STEERED:
            joined = (e for one in records if one.turn.id == turn.merged_into for e in one.entries)
            return any(isinstance(entry, Steered) and entry.turn == turn.id for entry in joined)
        case Reason.STEP_LIMIT | Reason.GUARDRAIL_HALT:
            return turn.tool_calls + len(world.said[turn.id]) >= 4
        case Reason.CRASH_LOOP | Reason.EFFECT_UNKNOWN:
            deaths = world.faults["crash"] + world.faults["pause"] + world.faults["shutdown"]
            if turn.reason is Reason.CRASH_LOOP:
                return min(turn.attempts - 1, deaths) >= 3
            return deaths > 0 and _was_resumed(turn.id, records)
        case Reason.USER_STOP | Reason.CANCELLED | Reason.SUPERSEDED | Reason.SESSION_RESET if (
            turn.origin == "delegate"
        ):
            return any(why.status is Reason.USER_STOP.status for _, why in world.causes)
        case _:
            return not {(turn.id, turn.reason), (turn.session, turn.reason)}.isdisjoint(world.causes)


def _was_resumed(turn: str, records: Sequence[Record]) -> bool:
    """It, or a turn that it delegated."""
    (record,) = (one for one in records if one.turn.id == turn)
    children = (entry.turn for entry in record.entries if isinstance(entry, Delegated))
    return record.turn.attempts > 1 or any(_was_resumed(child, records) for child in children)


def _of_telling(world: World, record: Record) -> Iterator[str]:
    turn, accepted = record.turn, record.entries[0]
    assert isinstance(accepted, Accepted)
    for hook in HOOKS:
        told = world.told[hook, turn.id]
        if turn.started_at and list(dict.fromkeys(told)) != [None, turn.reason]:
            yield f"was told to the {hook} hook as {told}"
        elif len(told) > 2 and not (world.faults["crash"] or world.faults["pause"] or world.faults["store error"]):
            yield f"was told to the {hook} hook twice, with no fault"
    if any(reason is not turn.reason for one, *_, reason in world.arrivals if one == turn.id):
        yield "was delivered with another reason"
    if turn.reason and {one.target for one in turn.deliveries} != set(accepted.deliver):
        yield "has no delivery for its target"
    for delivery in turn.deliveries:
        parts = {part for _, one, part, *_ in world.arrivals if one == delivery.id}
        if delivery.status != "dead" and (delivery.status, parts) != ("sent", {0, 1}):
            yield f"has a delivery that is {delivery.status}, of which the parts {parts or 'none'} arrived"


def _of_results(world: World, record: Record) -> Iterator[str]:
    replies = (entry.reply for entry in record.entries if isinstance(entry, Replied))
    effects = {call.id for reply in replies for call in reply.message.calls if call.name in _EFFECTS}
    for entry in record.entries:
        if isinstance(entry, ToolFinished) and entry.call in effects and entry.outcome is not Outcome.UNKNOWN:
            had_effect = world.effects[entry.call] > 0
            if had_effect != (entry.outcome is Outcome.OK):
                yield f"says that {entry.call} was {entry.outcome}, though it {'ran' if had_effect else 'did not run'}"
