"""Matching an SDK's retry, which has no key, to the turn of its earlier try.

A turn that is ended by the process that holds its first connection is answered there, and that costs no write. Any
other ending counts as lost until a caller is given it, which a receipt records.
"""

from turnkeeper.store.protocol import Db

_RETRIES_COME_FOR = 900
_IS_LOST = "(hung_up OR retries > 0 OR admitted_by <> owner)"


async def take(db: Db, digest: str, now: float) -> str | None:
    """Returns a turn of this request whose caller has not had its ending, if there is one."""
    await db.lock(digest)
    same = f"""SELECT n, id, retries, created_at, ended_at, NOT {_IS_LOST} AS is_attended,
                   EXISTS (SELECT 1 FROM receipts WHERE turn = n) AS has_receipt
               FROM turns WHERE digest = $digest AND admitted_by IS NOT NULL"""
    query = f"{same} AND ended_at IS NULL UNION ALL {same} AND ended_at > $since"
    turns = await db.run(query, digest=digest, since=now - _RETRIES_COME_FOR)
    # A caller that sent the same request again after an ending was done with that turn.
    last_sent_at = max((turn.created_at for turn in turns), default=0)
    # Where several callers have sent the same request, each retry gets a turn that no other caller is waiting for.
    for turn in sorted(turns, key=lambda turn: (turn.retries, turn.is_attended, -turn.n)):
        if turn.ended_at is None:
            await db.run("UPDATE turns SET retries = retries + 1 WHERE n = $n AND ended_at IS NULL", n=turn.n)
            return str(turn.id)
        if not (turn.is_attended or turn.has_receipt) and turn.ended_at >= last_sent_at:
            await add_receipt(db, turn.id)
            return str(turn.id)
    return None


async def hang_up(db: Db, turn: str) -> None:
    """Records that the caller's connection has broken."""
    await db.run("UPDATE turns SET hung_up = TRUE WHERE id = $turn AND ended_at IS NULL", turn=turn)


async def needs_receipt(db: Db, turn: str) -> bool:
    """Whether answering the first try needs a receipt. After a retry it gets none, as its caller may have left."""
    return bool(await db.run(f"SELECT 1 FROM turns WHERE id = $turn AND retries = 0 AND {_IS_LOST}", turn=turn))


async def add_receipt(db: Db, turn: str) -> None:
    """Records that a caller is about to get the ending, so that no later request gets it."""
    await db.run("INSERT INTO receipts (turn) SELECT n FROM turns WHERE id = $turn ON CONFLICT DO NOTHING", turn=turn)
