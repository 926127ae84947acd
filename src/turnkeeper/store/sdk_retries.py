"""Matching an SDK's retry, which has no key, to the turn of its earlier try.

A turn that is ended by the process that holds its first connection is answered there, and that costs no write. Any
other ending counts as lost until a caller is given it, which a receipt records.
"""

from turnkeeper.store.protocol import Db

_RETRIES_COME_FOR = 900
_IS_LOST = "(hung_up OR retries > 0 OR admitted_by <> owner)"


async def take(db: Db, digest: str, now: float) -> str | None:
    """The turn of this request whose caller has not had its ending, if there is one."""
    await db.lock(digest)
    columns = f"retries, NOT {_IS_LOST}, n, id, created_at, ended_at, EXISTS (SELECT 1 FROM receipts WHERE turn = n)"
    same = f"SELECT {columns} FROM turns WHERE digest = $1 AND admitted_by IS NOT NULL"
    rows = await db.run(
        f"{same} AND ended_at IS NULL UNION ALL {same} AND ended_at > $2", digest, now - _RETRIES_COME_FOR
    )
    # A caller that sent the same again after an ending was done with that turn.
    last_sent_at = max((row[4] for row in rows), default=0)
    # Where several callers have sent the same, each retry gets a turn that no other is waiting for.
    for _, is_attended, n, turn, _, ended_at, has_receipt in sorted(rows, key=lambda row: (row[0], row[1], -row[2])):
        if ended_at is None:
            await db.run("UPDATE turns SET retries = retries + 1 WHERE n = $1 AND ended_at IS NULL", n)
            return str(turn)
        if not (is_attended or has_receipt) and ended_at >= last_sent_at:
            await add_receipt(db, turn)
            return str(turn)
    return None


async def hang_up(db: Db, turn: str) -> None:
    """The caller's connection has broken."""
    await db.run("UPDATE turns SET hung_up = TRUE WHERE id = $1 AND ended_at IS NULL", turn)


async def needs_receipt(db: Db, turn: str) -> bool:
    """For the first try. Once a retry has come, nobody may be reading the first connection, so that proves nothing."""
    return bool(await db.run(f"SELECT 1 FROM turns WHERE id = $1 AND retries = 0 AND {_IS_LOST}", turn))


async def add_receipt(db: Db, turn: str) -> None:
    """The ending is about to be given to a caller, and no later request may get it."""
    await db.run("INSERT INTO receipts (turn) SELECT n FROM turns WHERE id = $1 ON CONFLICT DO NOTHING", turn)
