"""Taking a session's oldest turn."""

from typing import Literal

from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Decided, Entry, Released, Resumed, Started
from turnkeeper.store import cursors, journal, settling, unread
from turnkeeper.store.fence import Position
from turnkeeper.store.protocol import Db


class Claim(Struct, frozen=True):
    position: Position
    history: int
    on_gateway: bool
    can_ask: bool
    stop: Reason | None
    previous: str | None  # the turn before it in the model's history
    deletions: int  # of any turn so far. A history that was cached at another count may hold a deleted one


Claimed = tuple[Claim, list[Entry]]


async def claim_next(db: Db, session: str, now: float, is_observed: bool) -> Claimed | Literal["blocked"] | None:
    """The session's oldest open turn and its journal, if that is ours to run; "blocked" if ours is behind it."""
    await db.lock(session)
    if not await db.is_alive(db.me):  # it has been taken for dead, and is about to rejoin
        return "blocked"
    while rows := await db.run(
        """SELECT n, status, claim, owner, hosted, owner = $2 OR (hosted AND $3), seq FROM turns
           WHERE session = $1 AND ended_at IS NULL ORDER BY n""",
        *(session, db.me, db.is_gateway),
    ):
        n, status, claim, owner, on_gateway, is_ours, seq = rows[0]
        if is_ours and claim is None:  # unless it is queued, it waits for a person or for its children
            return await _claim(db, n, "queue", now, is_observed) if status == "queued" else None
        if is_ours and owner == db.me and claim == seq:  # an earlier try did commit, though it reported a failure
            return await _claim(db, n, None, now, is_observed)
        if is_ours and (owner == db.me or not await db.is_alive(owner)):
            return await _claim(db, n, "crash", now, is_observed)
        if is_ours or not any(row[5] for row in rows):
            return None
        if on_gateway or await db.is_alive(owner):
            return "blocked"
        await settling.end_unclaimed(db, n, Reason.SUPERSEDED, now)
    return None


async def _claim(db: Db, n: int, after: Literal["queue", "crash"] | None, now: float, is_observed: bool) -> Claimed:
    """With no `after`, the claim that stands is read again."""
    (
        (turn, session, origin, history, on_gateway, can_ask, stop, seq, restored_seq, deletions, has_news),
    ) = await db.run(
        f"""UPDATE turns SET status = 'running', seq = seq + $4, claim = seq + $4, owner = $2,
               started_at = coalesce(started_at, $3)
           WHERE n = $1 RETURNING id, session, origin, history, hosted, can_ask, stop, seq, restored_seq,
               (SELECT max(deletions.turns) FROM deletions),
               EXISTS (SELECT 1 FROM deliveries WHERE target = turns.session AND {unread.ARRIVED})""",
        *(n, db.me, now, int(after is not None)),
    )
    before = await db.run(
        """SELECT id, history FROM turns WHERE session = $1 AND n < $2 AND started_at IS NOT NULL
           ORDER BY n DESC LIMIT 1""",
        *(session, n),
    )
    previous = before[0][0] if before and before[0][1] == history else None
    entries = await journal.read(db, n)
    if after:
        restored = restored_seq is not None and not any(
            isinstance(e, Started | Resumed) for e in entries[restored_seq + 1 :]
        )
        entry: Entry
        if seq == 1:
            delivered = await unread.take(db, session) if has_news else ()
            entry = Started(now, first=previous is None, restored=restored, delivered=delivered)
        else:
            entry = Resumed(now, "restore") if restored else _resumption(entries[-1], after == "crash", now)
        await journal.insert(db, n, seq, [entry])
        entries.append(entry)
        if isinstance(entry, Resumed) and entry.is_new_attempt:
            await db.run("UPDATE turns SET attempts = attempts + 1 WHERE n = $1", n)
    if is_observed:
        await cursors.watch(db, n, session)
    position = Position(n, turn, session, origin, seq, seq)
    db.notify(position.changed("progress"))
    claim = Claim(position, history, bool(on_gateway), bool(can_ask), stop and Reason(stop), previous, deletions)
    return claim, entries


def _resumption(last: Entry, has_crashed: bool, now: float) -> Resumed:
    if has_crashed:
        return Resumed(now, "crash")
    if isinstance(last, Decided):
        return Resumed(now, "decision")
    return Resumed(now, "shutdown" if isinstance(last, Released) else "delegation")
