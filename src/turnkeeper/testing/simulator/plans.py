"""Schedules in which the model keeps a to-do list, in a window so small that the history is often shortened."""

from collections.abc import Iterator, Sequence

import msgspec

from turnkeeper.core import todo
from turnkeeper.core.entries import Compacted, Replied, ResultsCleared, ToolFinished
from turnkeeper.core.turns import TurnRecord
from turnkeeper.testing.simulator.world import World

WINDOW = 1500  # tokens
PADDING = " More words." * 120  # makes a result large enough to be cleared
CALLS = [todo.TOOL] * 8 + ["read"] * 6


def has_plans(world: World) -> bool:
    return world.seed % 16 == 12


def arguments(world: World) -> str:
    """Each call adds an item of its own."""
    item = {"content": f"Item {world.chance.getrandbits(30)}"}
    return msgspec.json.encode({"todos": [item], "merge": True}).decode()


def breaches(world: World, records: Sequence[TurnRecord]) -> Iterator[str]:
    """Each list must be the one before it in its history, with the call's item. `records` are oldest first."""
    lists: dict[tuple[str, int], list[str]] = {}
    for record in records:
        expected, added = lists.setdefault((record.turn.session, record.history), []), dict[str, str]()
        for entry in record.entries:
            if isinstance(entry, Replied):
                calls = (call for call in entry.reply.message.calls if call.name == todo.TOOL)
                added |= {call.id: msgspec.json.decode(call.arguments)["todos"][0]["content"] for call in calls}
            elif isinstance(entry, ToolFinished) and entry.todo is not None:
                expected.append(added[entry.call])
                if [item.content for item in entry.todo] != expected:
                    yield f"The to-do list of turn {record.turn.id} has lost an item, or has one twice."
            elif isinstance(entry, ResultsCleared | Compacted) and expected:
                world.faults[
                    "list kept as " + ("history is summarised" if type(entry) is Compacted else "results are cleared")
                ] += 1
