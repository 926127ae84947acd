"""What is still known of a turn whose journal is damaged."""

from turnkeeper.core.entries import Accepted, Entry
from turnkeeper.core.errors import DamageError
from turnkeeper.core.messages import User
from turnkeeper.core.replies import Usage
from turnkeeper.core.state import State, fold
from turnkeeper.store import journal
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.protocol import Db


async def whole(db: Db, n: int) -> State:
    """The turn's state. Raises DamageError if entries are missing from its journal, or do not add up."""
    ((turn, seq),) = await db.run("SELECT id, seq FROM turns WHERE n = $1", n)
    try:
        if len(entries := await journal.read(db, n)) > seq:
            return fold(entries)
    except (LookupError, TypeError, AssertionError):
        pass
    raise DamageError(f"The store is damaged: the journal of turn {turn} is not as it was written. Restore a backup.")


async def entry(db: Db, n: int, seq: int, *, masked: bool) -> Entry | None:
    """None if it cannot be read."""
    found = await unless_damaged(db, _entry, (n, seq), masked)
    return None if isinstance(found, DamageError) else found


async def _entry(db: Db, place: tuple[int, int], masked: bool) -> Entry | None:
    rows = await db.run("SELECT body FROM entries WHERE turn = $1 AND seq = $2", *place)
    return next((journal.decode(db, body, masked=masked) for (body,) in rows if isinstance(body, str)), None)


async def state(db: Db, n: int, now: float) -> State:
    """Enough of a state to end the turn with, from its row and its first entry."""
    ((created_at, started_at, model_calls, tool_calls, spent, *usage),) = await db.run(
        """SELECT created_at, started_at, model_calls, tool_calls, spent,
                  input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd
           FROM turns WHERE n = $1""",
        n,
    )
    if not isinstance(accepted := await entry(db, n, 0, masked=False), Accepted):
        chat = await unless_damaged(db, _chat, n)
        accepted = Accepted(created_at, User(""), deliver=() if isinstance(chat, DamageError) else chat)
    return State(
        accepted,
        last_at=now,
        tail=None if started_at is None else "user",
        model_calls=model_calls,
        tool_calls=tool_calls,
        usage=Usage(*usage),
        known_cost=spent,
        effect_unknown=started_at is not None,
    )


async def _chat(db: Db, n: int) -> tuple[str, ...]:
    """The chat that a message came from, going by where the same sender was last answered in its session."""
    rows = await db.run(
        """SELECT target FROM turns lost JOIN turns earlier ON earlier.session = lost.session
               JOIN deliveries ON deliveries.turn = earlier.n
           WHERE lost.n = $1 AND earlier.sender = lost.sender
             AND substr(target, 1, length(lost.origin) + 1) = lost.origin || ':'
           ORDER BY earlier.n DESC, deliveries.n LIMIT 1""",
        n,
    )
    return tuple(target for (target,) in rows)


async def may_have_unknown_effect(db: Db, turn: str) -> bool:
    """True also if the journal is too damaged to tell."""
    ((n,),) = await db.run("SELECT n FROM turns WHERE id = $1", turn)
    found = await unless_damaged(db, whole, n)
    return isinstance(found, DamageError) or found.effect_unknown
