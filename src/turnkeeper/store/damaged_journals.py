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
    """Returns the turn's state. Raises DamageError if entries are missing from its journal, or do not add up."""
    turn, seq = await db.one("SELECT id, seq FROM turns WHERE n = $n", n=n)
    try:
        if len(entries := await journal.read(db, n)) > seq:
            return fold(entries)
    except (LookupError, TypeError, AssertionError):
        pass
    raise DamageError(f"The store is damaged: the journal of turn {turn} is not as it was written. Restore a backup.")


async def entry(db: Db, n: int, seq: int, *, masked: bool) -> Entry | None:
    """Returns None if the entry cannot be read."""
    found = await unless_damaged(db, _entry, (n, seq), masked)
    return None if isinstance(found, DamageError) else found


async def _entry(db: Db, place: tuple[int, int], masked: bool) -> Entry | None:
    n, seq = place
    body = await db.value("SELECT body FROM entries WHERE turn = $n AND seq = $seq", n=n, seq=seq)
    return journal.decode(db, body, masked=masked) if isinstance(body, str) else None


async def state(db: Db, n: int, now: float) -> State:
    """Returns enough of a state to end the turn with, from its row and its first entry."""
    query = """SELECT created_at, started_at, model_calls, tool_calls, spent,
                   input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd
               FROM turns WHERE n = $n"""
    row = await db.one(query, n=n)
    if not isinstance(accepted := await entry(db, n, 0, masked=False), Accepted):
        targets = await unless_damaged(db, _reply_target, n)
        accepted = Accepted(row.created_at, User(""), deliver=() if isinstance(targets, DamageError) else targets)
    return State(
        accepted,
        last_at=now,
        tail=None if row.started_at is None else "user",
        model_calls=row.model_calls,
        tool_calls=row.tool_calls,
        usage=row.into(Usage),
        known_cost=row.spent,
        effect_unknown=row.started_at is not None,
    )


async def _reply_target(db: Db, n: int) -> tuple[str, ...]:
    """Returns the target at which the turn's sender was last answered in its session, if there is one."""
    query = """SELECT target FROM turns lost JOIN turns earlier ON earlier.session = lost.session
                   JOIN deliveries ON deliveries.turn = earlier.n
               WHERE lost.n = $n AND earlier.sender = lost.sender
                 AND substr(target, 1, length(lost.origin) + 1) = lost.origin || ':'
               ORDER BY earlier.n DESC, deliveries.n LIMIT 1"""
    return tuple(await db.column(query, n=n))


async def may_have_unknown_effect(db: Db, turn: str) -> bool:
    """True also if the journal is too damaged to tell."""
    (n,) = await db.one("SELECT n FROM turns WHERE id = $turn", turn=turn)
    found = await unless_damaged(db, whole, n)
    return isinstance(found, DamageError) or found.effect_unknown
