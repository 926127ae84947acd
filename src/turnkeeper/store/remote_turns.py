"""What is kept of a turn that a remote agent runs: its names there, and a stop that has yet to reach it."""

import msgspec
from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import REMOTE_AGENT, Ended
from turnkeeper.core.rules.retries import REASONS
from turnkeeper.store import outbox
from turnkeeper.store.protocol import Db

KIND = REMOTE_AGENT  # of a stop's target, whose address is the endpoint's position

# Nobody asked for these endings, and their notice says that the remote may have gone on with the turn.
_LOST_TOUCH = (*REASONS.values(), Reason.STREAM_CUT)


class RemoteStop(Struct, frozen=True):
    """The body of a stop's delivery. It stands by itself, since its turn may be deleted before it is sent."""

    key: str  # that the turn was handed over with
    remote_turn: str | None


async def history_name(db: Db, turn: str) -> str:
    """No other history has this name, in any session or store. One from before `history_id` keeps the name it had."""
    ((session, history, history_id),) = await db.run(
        "SELECT session, history, history_id FROM turns WHERE id = $1", turn
    )
    suffix = history_id or history
    return f"{session}#{suffix}" if suffix else str(session)


async def note_remote_turn(db: Db, turn: str, remote_turn: str) -> None:
    await db.run("UPDATE turns SET remote_turn = $2 WHERE id = $1 AND ended_at IS NULL", turn, remote_turn)


async def queue_stop(db: Db, n: int, endpoint: int, ending: Ended) -> None:
    """The turn has ended here, and the remote may still be running it."""
    if ending.reason in _LOST_TOUCH:
        return
    ((turn, remote_turn),) = await db.run("SELECT id, remote_turn FROM turns WHERE n = $1", n)
    if remote_turn != "":  # An agent that does not name its turns has no route to stop one.
        body = msgspec.json.encode(RemoteStop(turn, remote_turn)).decode()
        await outbox.add_stop(db, f"{KIND}:{endpoint}", body, ending.at)


async def owed_stops(db: Db) -> list[tuple[str, str, str]]:
    """Each one's delivery, address and body."""
    rows = await db.run(
        """SELECT id, target, body FROM deliveries
            WHERE (status = 'pending' OR status = 'sending') AND kind = 'stop' ORDER BY n"""
    )
    return [(one, target.partition(":")[2], db.vault.open(body, str)) for one, target, body in rows]


async def stop_confirmed(db: Db, delivery: str) -> None:
    await db.run("DELETE FROM deliveries WHERE id = $1", delivery)
