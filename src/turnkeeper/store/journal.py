"""Reading and writing entries. A journal is identified by its turn's number, and its secrets are sealed."""

from collections.abc import Sequence

import msgspec

from turnkeeper.core.entries import Compacted, Ended, Entry, ToolFinished
from turnkeeper.core.errors import DamageError
from turnkeeper.store.protocol import Db

_AT_ONCE = 6
_ROWS = [f"($1, ${3 * row + 2}, ${3 * row + 3}, ${3 * row + 4})" for row in range(_AT_ONCE)]
_INSERTS = [f"INSERT INTO entries (turn, seq, once, body) VALUES {', '.join(_ROWS[:n])}" for n in range(_AT_ONCE + 1)]
_ENTRY: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def decode(db: Db, body: str, *, masked: bool = False) -> Entry:
    return db.vault.open(body, _ENTRY, masked=masked)


async def insert(db: Db, turn: int, first_seq: int, entries: Sequence[Entry]) -> None:
    for start in range(0, len(entries), _AT_ONCE):
        values: list[object] = []
        for seq, entry in enumerate(entries[start : start + _AT_ONCE], first_seq + start):
            once = entry.call if isinstance(entry, ToolFinished) else "ending" if isinstance(entry, Ended) else None
            values += (seq, once, db.vault.seal(entry))
        await db.run(_INSERTS[len(values) // 3], turn, *values)
    if any(isinstance(entry, Compacted) for entry in entries):
        await db.run("UPDATE turns SET compacted = TRUE WHERE n = $1", turn)


async def read(db: Db, turn: int, from_seq: int = 0, *, masked: bool = False) -> list[Entry]:
    rows = await db.run("SELECT seq, body FROM entries WHERE turn = $1 AND seq >= $2 ORDER BY seq", turn, from_seq)
    if rows and rows[-1][0] != from_seq + len(rows) - 1:
        raise DamageError("The store is damaged: entries are missing from a turn's journal. Restore a backup.")
    return [decode(db, body, masked=masked) for _, body in rows]


async def read_history(db: Db, before: int) -> list[Entry]:
    """Returns the entries of the model's history before a turn, starting with the last turn that was compacted."""
    ((session, history),) = await db.run("SELECT session, history FROM turns WHERE n = $1", before)
    rows = await db.run(
        """SELECT body FROM turns JOIN entries ON entries.turn = turns.n
           WHERE session = $1 AND history = $2 AND n < $3 AND started_at IS NOT NULL AND n >= coalesce(
               (SELECT n FROM turns WHERE session = $1 AND history = $2 AND n < $3 AND compacted
                ORDER BY n DESC LIMIT 1), 0)
           ORDER BY n, entries.seq""",
        session,
        history,
        before,
    )
    return [decode(db, body) for (body,) in rows]


async def deletions(db: Db) -> int:
    """Returns a counter that goes up whenever a turn is deleted."""
    ((count,),) = await db.run("SELECT max(deletions.turns) FROM deletions")
    return int(count)
