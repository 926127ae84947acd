"""What is kept of a turn that a remote agent runs: its names there, and a stop that has yet to reach it."""

import msgspec
from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import REMOTE_AGENT, Ended, TurnOptions
from turnkeeper.core.people import OWNER, shown_session
from turnkeeper.core.rules.retries import REASONS
from turnkeeper.store import outbox
from turnkeeper.store.protocol import Db

KIND = REMOTE_AGENT  # of a stop's target, whose address is the endpoint's position

# Nobody asked for these endings, and their notice says that the remote may have gone on with the turn.
_LOST_TOUCH = (*REASONS.values(), Reason.STREAM_CUT)


class RemoteStop(Struct, frozen=True, omit_defaults=True):
    """The body of a stop's delivery. It stands by itself, since its turn may be deleted before it is sent."""

    key: str  # the idempotency key that the turn was sent with
    remote_turn: str | None
    user: str | None = None  # whose key that is


def remote_user(options: TurnOptions) -> str | None:
    """Whom a remote agent is to act for, so that it too keeps people apart. A group is one user there."""
    return f"group {options.group}" if options.group else None if options.user == OWNER else options.user


async def history_name(db: Db, turn: str) -> str:
    """Returns a name that no other history has, in any store. A history older than `history_id` keeps its old name."""
    row = await db.one("SELECT session, history, history_id FROM turns WHERE id = $turn", turn=turn)
    suffix = row.history_id or row.history
    return shown_session(row.session) + (f"#{suffix}" if suffix else "")


async def note_remote_turn(db: Db, turn: str, remote_turn: str) -> None:
    await db.run("UPDATE turns SET remote_turn = $name WHERE id = $id AND ended_at IS NULL", id=turn, name=remote_turn)


async def queue_stop(db: Db, n: int, options: TurnOptions, endpoint: int, ending: Ended) -> None:
    """The turn has ended here, and the remote may still be running it."""
    if ending.reason in _LOST_TOUCH:
        return
    turn, remote_turn = await db.one("SELECT id, remote_turn FROM turns WHERE n = $n", n=n)
    if remote_turn != "":  # An agent that does not name its turns has no route to stop one.
        body = msgspec.json.encode(RemoteStop(turn, remote_turn, remote_user(options))).decode()
        await outbox.add_stop(db, f"{KIND}:{endpoint}", body, ending.at)


async def owed_stops(db: Db) -> list[tuple[str, str, str]]:
    """Returns the delivery id, the address and the body of each unsent stop."""
    rows = await db.run(f"SELECT id, target, body FROM deliveries WHERE {outbox.UNSENT} AND kind = 'stop' ORDER BY n")
    return [(row.id, row.target.partition(":")[2], db.vault.open(row.body, str)) for row in rows]


async def stop_confirmed(db: Db, delivery: str) -> None:
    await db.run("DELETE FROM deliveries WHERE id = $id", id=delivery)
