"""The observers' cursors: which entries each has not been told of yet.

A turn begins with one cursor for everybody. The first save shares it out, as one cursor for each observer by name.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from turnkeeper.store.notifications import ObserversBehind
from turnkeeper.store.protocol import Db

EVERYBODY = ""
PAGE = 200


class Cursor(Struct, frozen=True):
    turn: str
    n: int
    seq: int
    observer: str
    owner: str
    is_ours: bool


class Move(Struct, frozen=True):
    session: str
    n: int
    seq: int | None  # None once the observer has been told of the ending


async def watch(db: Db, n: int, session: str) -> None:
    """Whoever watches a turn first tells of it for as long as it lives, so no event is told twice.

    Watching it again lets observers that are new since then join where the others have got to.
    """
    await db.run(
        """INSERT INTO unobserved (turn, session, owner, seq)
           VALUES ($1, $2, $3, (SELECT coalesce(max(seq), 0) FROM unobserved WHERE turn = $1))
           ON CONFLICT DO NOTHING""",
        n,
        session,
        db.me,
    )


async def watch_again(db: Db) -> None:
    """The open turns that this process watches, for an observer that it has just been given."""
    is_watched = "EXISTS (SELECT 1 FROM unobserved WHERE turn = n AND unobserved.owner = $1)"
    for n, session in await db.run(f"SELECT n, session FROM turns WHERE ended_at IS NULL AND {is_watched}", db.me):
        await db.lock(session)
        if await db.run("SELECT 1 FROM turns WHERE n = $1 AND ended_at IS NULL", n):
            await watch(db, n, session)


async def oldest(db: Db, session: str, observers: Collection[str]) -> dict[str, Cursor | Literal["blocked"]]:
    """Each observer's next cursor, if that is ours or can be taken over. A session's turns are told in order."""
    firsts, found = await _firsts(db, session, observers), dict[str, Cursor | Literal["blocked"]]()
    for observer in observers:
        if not (candidates := [firsts[name] for name in (observer, EVERYBODY) if name in firsts]):
            continue
        cursor, is_our_concern = min(candidates, key=lambda candidate: candidate[0].n)  # its own wins a tie
        if cursor.is_ours or (is_our_concern and not await db.is_alive(cursor.owner)):
            found[observer] = cursor
        elif not db.is_gateway and await db.run(  # a gateway looks for other processes' deaths anyway
            "SELECT 1 FROM unobserved WHERE observer IN ('', $1) AND session = $2 AND owner = $3 LIMIT 1",
            observer,
            session,
            db.me,
        ):
            found[observer] = "blocked"
    return found


async def _firsts(db: Db, session: str, observers: Collection[str]) -> dict[str, tuple[Cursor, bool]]:
    """One step into the index for each, however long its backlog is. With each goes whether we may take it over."""
    names = [EVERYBODY, *observers]
    probes = " UNION ALL ".join(
        f"""SELECT * FROM (SELECT turn, seq, observer, owner FROM unobserved
                           WHERE observer = ${place} AND session = $1 ORDER BY turn LIMIT 1) probe"""
        for place in range(2, len(names) + 2)
    )
    rows = await db.run(
        f"""SELECT id, n, head.seq, observer, head.owner, ended_at, turns.owner
            FROM ({probes}) head JOIN turns ON n = turn""",
        session,
        *names,
    )
    return {
        observer: (
            Cursor(turn, n, seq, observer, owner, is_ours=owner == db.me),
            db.is_gateway or ended_at is not None or runner == db.me,
        )
        for turn, n, seq, observer, owner, ended_at, runner in rows
    }


async def take_over(db: Db, cursor: Cursor) -> None:
    query = "UPDATE unobserved SET owner = $4 WHERE turn = $1 AND observer = $2 AND owner = $3"
    await db.run(query, cursor.n, cursor.observer, cursor.owner, db.me)


async def save(db: Db, moves: Mapping[Move, Sequence[str]], everybody: Collection[str]) -> None:
    """Move the cursors of the observers named, but none that another process has taken over."""
    for n in sorted({move.n for move in moves}):
        await _share_out(db, n, everybody)
    finished = defaultdict[str, set[str]](set)
    for move, observers in moves.items():
        if move.seq is None:
            query = f"DELETE FROM unobserved WHERE turn = $1 AND observer IN ({_places(2, observers)})"
            await db.run(query, move.n, *observers)
            finished[move.session].update(observers)
        else:
            which = f"turn = $1 AND owner = $3 AND observer IN ({_places(4, observers)})"
            await db.run(f"UPDATE unobserved SET seq = $2 WHERE {which}", move.n, move.seq, db.me, *observers)
    for session, names in finished.items():
        if not all(cursor.is_ours for cursor, _ in (await _firsts(db, session, names)).values()):
            db.notify(ObserversBehind(session))


async def _share_out(db: Db, n: int, everybody: Collection[str]) -> None:
    query = "DELETE FROM unobserved WHERE turn = $1 AND observer = '' RETURNING session, owner, seq"
    for session, owner, seq in await db.run(query, n):
        rows = ", ".join(f"($1, $2, $3, $4, ${place})" for place in range(5, len(everybody) + 5))
        insert = f"INSERT INTO unobserved (turn, session, owner, seq, observer) VALUES {rows} ON CONFLICT DO NOTHING"
        await db.run(insert, n, session, owner, seq, *everybody)


def _places(first: int, values: Collection[object]) -> str:
    return ", ".join(f"${place}" for place in range(first, first + len(values)))


async def write_off(db: Db, before: float, installed: Collection[str]) -> None:
    """Give up telling other observers than these of turns that ended before then, and whose watcher is dead."""
    kept = {EVERYBODY, *installed} if installed else set()
    for observer, owner in await db.run("SELECT DISTINCT observer, owner FROM unobserved"):
        if observer not in kept and not await db.is_alive(owner):
            is_old = "EXISTS (SELECT 1 FROM turns WHERE n = turn AND ended_at < $3)"
            query = f"DELETE FROM unobserved WHERE observer = $1 AND owner = $2 AND {is_old}"
            await db.run(query, observer, owner, before)


async def sessions_behind(db: Db, observer: str, after: str) -> tuple[list[str], str | None]:
    """A page of the sessions that we should tell it of, ours or left by the dead; and where the next page begins."""
    rows = await db.run(
        """SELECT unobserved.session, unobserved.owner, unobserved.seq < turns.seq OR ended_at IS NOT NULL
           FROM unobserved JOIN turns ON n = turn WHERE observer = $1 AND unobserved.session > $2
           ORDER BY unobserved.session, turn LIMIT $3""",
        observer,
        after,
        PAGE,
    )
    owners = sorted({owner for _, owner, is_behind in rows if is_behind} - {db.me})
    others = {owner for owner in owners if await db.is_alive(owner)}
    sessions = dict.fromkeys(session for session, owner, is_behind in rows if is_behind and owner not in others)
    return list(sessions), rows[-1][0] if len(rows) == PAGE else None


async def backlogs(db: Db, observers: Collection[str]) -> dict[str, int]:
    """For each, how many turns have ended and have not been told to their end."""
    counts = await db.run(
        """SELECT observer, count(*) FROM unobserved JOIN turns ON n = turn WHERE ended_at IS NOT NULL AND (
               observer = '' OR NOT EXISTS (
                   SELECT 1 FROM unobserved shared WHERE shared.turn = n AND shared.observer = ''))
           GROUP BY observer"""
    )
    turns = defaultdict[str, int](int, {row[0]: row[1] for row in counts})
    return {observer: turns[observer] + turns[EVERYBODY] for observer in observers}
