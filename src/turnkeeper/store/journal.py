"""Reading and writing entries. A journal is identified by its turn's number, and its secrets are sealed."""

from collections.abc import Sequence

import msgspec

from turnkeeper.core.entries import Accepted, Compacted, Ended, Entry, Purpose, Requested, ToolFinished
from turnkeeper.core.errors import BlobGoneError, DamageError
from turnkeeper.store.blobs import rows as blobs
from turnkeeper.store.protocol import Db

_AT_ONCE = 6
_NAMES = [(f"once{row}", f"body{row}") for row in range(_AT_ONCE)]
_ROWS = [f"($turn, $seq + {row}, ${once}, ${body})" for row, (once, body) in enumerate(_NAMES)]
_INSERTS = [f"INSERT INTO entries (turn, seq, once, body) VALUES {', '.join(_ROWS[:n])}" for n in range(_AT_ONCE + 1)]
# A summary can outlast the turns that it covers, and deleting one of their users still has to find it.
_NOTE_WHO_IS_SUMMARISED = """
    WITH covered AS (
        SELECT earlier.n, earlier.person, space FROM turns own JOIN sessions ON name = own.session
        JOIN turns earlier ON earlier.session = own.session AND earlier.history = own.history AND earlier.n <= own.n
        WHERE own.n = $turn)
    INSERT INTO quotations (turn, seq, place, person)
    SELECT $turn, 0, 0, person FROM (
        SELECT person FROM covered WHERE person <> space
        UNION SELECT person FROM quotations WHERE turn IN (SELECT n FROM covered)) quoted
    WHERE TRUE ON CONFLICT DO NOTHING"""
_ENTRY: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def decode(db: Db, body: str, *, masked: bool = False) -> Entry:
    return db.vault.open(body, _ENTRY, masked=masked)


async def insert(db: Db, turn: int, first_seq: int, entries: Sequence[Entry]) -> None:
    for start in range(0, len(entries), _AT_ONCE):
        batch, arguments = entries[start : start + _AT_ONCE], {}
        for entry, (once, body) in zip(batch, _NAMES, strict=False):
            arguments[once] = entry.call if type(entry) is ToolFinished else "ending" if type(entry) is Ended else None
            arguments[body] = db.vault.seal(entry)
        await db.run(_INSERTS[len(batch)], turn=turn, seq=first_seq + start, **arguments)
    for entry in entries:
        if type(entry) in blobs.NAMING_ENTRIES and (names := list(blobs.named_in(entry))):
            are_all_kept = await blobs.keep_for_turn(db, turn, names)
            if not are_all_kept and type(entry) is Accepted:  # Only a history can go on without a blob.
                raise BlobGoneError
        if type(entry) is Compacted:
            await db.run("UPDATE turns SET compacted = TRUE, has_summary = TRUE WHERE n = $turn", turn=turn)
        elif type(entry) is Requested and entry.purpose is Purpose.COMPACTION:
            await db.run("UPDATE turns SET has_summary = TRUE WHERE n = $turn", turn=turn)
            await db.run(_NOTE_WHO_IS_SUMMARISED, turn=turn)


async def read(db: Db, turn: int, from_seq: int = 0, *, masked: bool = False) -> list[Entry]:
    query = "SELECT seq, body FROM entries WHERE turn = $turn AND seq >= $from_seq ORDER BY seq"
    rows = await db.run(query, turn=turn, from_seq=from_seq)
    if rows and rows[-1].seq != from_seq + len(rows) - 1:
        raise DamageError("The store is damaged: entries are missing from a turn's journal. Restore a backup.")
    return [decode(db, body, masked=masked) for _, body in rows]


async def read_history(db: Db, before: int) -> list[Entry]:
    """Returns the entries of the model's history before a turn, starting with the last turn that was compacted."""
    if not (turns := await db.run("SELECT n, session, history FROM turns WHERE n = $n", n=before)):
        return []  # It was deleted while its runner stood still, and the runner's next write will be refused.
    is_earlier = "session = $turn.session AND history = $turn.history AND n < $turn.n"
    query = f"""SELECT body FROM turns JOIN entries ON entries.turn = turns.n
                WHERE {is_earlier} AND started_at IS NOT NULL
                  AND n >= coalesce((SELECT n FROM turns WHERE {is_earlier} AND compacted ORDER BY n DESC LIMIT 1), 0)
                ORDER BY n, entries.seq"""
    return [decode(db, body) for body in await db.column(query, turn=turns[0])]


async def deletions(db: Db) -> int:
    """Returns a counter that goes up whenever a turn is deleted."""
    return await db.value("SELECT max(deletions.turns) FROM deletions") or 0
