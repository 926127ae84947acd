"""What a turn's children have done, for a turn that ends before they have reported."""

from turnkeeper.core.closing import ChildCall
from turnkeeper.core.doubt import effects_of
from turnkeeper.core.entries import CallChecked, Delegated, Replied, ToolFinished, ToolStarted
from turnkeeper.core.messages import Call
from turnkeeper.core.state import State
from turnkeeper.store import journal
from turnkeeper.store.protocol import Db


async def begun(db: Db, n: int, turn: State) -> list[ChildCall]:
    """Returns the children's calls with effects. Their sessions stay locked until the children have been stopped."""
    children = [e for e in await journal.read(db, n) if isinstance(e, Delegated) and e.call in turn.open_calls]
    return [one for child in children for one in await _begun_by(db, child, child.call)]


async def _begun_by(db: Db, child: Delegated, subtask: str) -> list[ChildCall]:
    await db.lock(child.session)
    found: dict[str, list[ChildCall]] = {}  # by call
    calls, checked = dict[str, Call](), dict[str, CallChecked]()
    for n in await db.column("SELECT n FROM turns WHERE id = $turn", turn=child.turn):
        for entry in await journal.read(db, n):
            match entry:
                case Replied():
                    calls |= {call.id: call for call in entry.reply.message.calls}
                case CallChecked():
                    checked[entry.call] = entry
                case ToolStarted() if effects := effects_of(calls[entry.call], checked[entry.call]):
                    found[entry.call] = [ChildCall(subtask, calls[entry.call].name, effects)]
                case ToolFinished() if entry.changed:  # A written file can be inspected, so it is not in doubt.
                    found.pop(entry.call, None)
                case Delegated():
                    found[entry.call] = await _begun_by(db, entry, subtask)
                case _:
                    pass
    return [one for calls in found.values() for one in calls]
