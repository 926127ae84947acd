"""The observers' cursors, which record how far each observer has been notified of each journal.

A turn begins with one cursor for everybody. The first save splits it into one cursor for each observer, by name.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from turnkeeper.store.notifications import ObserversBehind
from turnkeeper.store.protocol import Db, Row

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
    seq: int | None  # None once the observer has been notified of the ending


async def watch(db: Db, n: int, session: str) -> None:
    """The first process to watch a turn notifies observers of it until that process dies, so no event comes twice.

    Watching a turn again lets observers that were added since then start where the others have got to.
    """
    query = """INSERT INTO unobserved (turn, session, owner, seq)
               VALUES ($n, $session, $db.me, (SELECT coalesce(max(seq), 0) FROM unobserved WHERE turn = $n))
               ON CONFLICT DO NOTHING"""
    await db.run(query, n=n, session=session)


async def watch_again(db: Db) -> None:
    """Lets an observer that was just added follow the open turns that this process watches."""
    is_watched = "EXISTS (SELECT 1 FROM unobserved WHERE turn = n AND unobserved.owner = $db.me)"
    for n, session in await db.run(f"SELECT n, session FROM turns WHERE ended_at IS NULL AND {is_watched}"):
        await db.lock(session)
        if await db.run("SELECT 1 FROM turns WHERE n = $n AND ended_at IS NULL", n=n):
            await watch(db, n, session)


async def oldest(db: Db, session: str, observers: Collection[str]) -> dict[str, Cursor | Literal["blocked"]]:
    """Returns each observer's next cursor, if it is ours or can be taken over. A session's turns go in order."""
    firsts, found = await _firsts(db, session, observers), dict[str, Cursor | Literal["blocked"]]()
    ours = "SELECT 1 FROM unobserved WHERE observer IN ('', $name) AND session = $session AND owner = $db.me LIMIT 1"
    for observer in observers:
        if not (candidates := [firsts[name] for name in (observer, EVERYBODY) if name in firsts]):
            continue
        first = min(candidates, key=lambda row: row.n)  # The observer's own cursor wins a tie.
        may_take_over = db.is_gateway or first.ended_at is not None or first.runner == db.me
        if first.owner == db.me or (may_take_over and not await db.is_alive(first.owner)):
            found[observer] = first.into(Cursor, is_ours=first.owner == db.me)
        elif not db.is_gateway and await db.run(ours, name=observer, session=session):
            found[observer] = "blocked"  # A gateway is never blocked, since it polls for dead processes anyway.
    return found


async def _firsts(db: Db, session: str, observers: Collection[str]) -> dict[str, Row]:
    """Returns each observer's oldest cursor, at the cost of one index lookup each, however long the backlog is."""
    names = _numbered([EVERYBODY, *observers])
    probes = " UNION ALL ".join(
        f"""SELECT * FROM (SELECT turn, seq, observer, owner FROM unobserved
                           WHERE observer = ${name} AND session = $session ORDER BY turn LIMIT 1) probe"""
        for name in names
    )
    query = f"""SELECT id AS turn, n, head.seq, observer, head.owner, ended_at, turns.owner AS runner
                FROM ({probes}) head JOIN turns ON n = head.turn"""
    return {row.observer: row for row in await db.run(query, session=session, **names)}


async def take_over(db: Db, cursor: Cursor) -> None:
    query = "UPDATE unobserved SET owner = $db.me WHERE turn = $it.n AND observer = $it.observer AND owner = $it.owner"
    await db.run(query, it=cursor)


async def save(db: Db, moves: Mapping[Move, Sequence[str]], everybody: Collection[str]) -> None:
    """Move the cursors of the observers named, but none that another process has taken over."""
    for n in sorted({move.n for move in moves}):
        await _split(db, n, everybody)
    finished = defaultdict[str, set[str]](set)
    for move, observers in moves.items():
        names = _numbered(observers)
        which = f"turn = $move.n AND observer IN ({', '.join(f'${name}' for name in names)})"
        if move.seq is None:
            await db.run(f"DELETE FROM unobserved WHERE {which}", move=move, **names)
            finished[move.session].update(observers)
        else:
            await db.run(f"UPDATE unobserved SET seq = $move.seq WHERE {which} AND owner = $db.me", move=move, **names)
    for session, done in finished.items():
        if any(row.owner != db.me for row in (await _firsts(db, session, done)).values()):
            db.notify(ObserversBehind(session))


async def _split(db: Db, n: int, everybody: Collection[str]) -> None:
    query = "DELETE FROM unobserved WHERE turn = $n AND observer = '' RETURNING session, owner, seq"
    for shared in await db.run(query, n=n):
        names = _numbered(everybody)
        rows = ", ".join(f"($n, $shared.session, $shared.owner, $shared.seq, ${name})" for name in names)
        insert = f"INSERT INTO unobserved (turn, session, owner, seq, observer) VALUES {rows} ON CONFLICT DO NOTHING"
        await db.run(insert, n=n, shared=shared, **names)


def _numbered(observers: Collection[str]) -> dict[str, str]:
    """Returns one SQL argument for each observer."""
    return {f"observer{place}": observer for place, observer in enumerate(observers)}


async def write_off(db: Db, before: float, installed: Collection[str]) -> None:
    """Drops the cursors that dead processes left for uninstalled observers, on turns that ended before that instant."""
    kept = {EVERYBODY, *installed} if installed else set()
    query = """DELETE FROM unobserved WHERE observer = $observer AND owner = $owner
                 AND EXISTS (SELECT 1 FROM turns WHERE n = turn AND ended_at < $before)"""
    for observer, owner in await db.run("SELECT DISTINCT observer, owner FROM unobserved"):
        if observer not in kept and not await db.is_alive(owner):
            await db.run(query, observer=observer, owner=owner, before=before)


async def sessions_behind(db: Db, observer: str, after: str) -> tuple[list[str], str | None]:
    """Returns a page of sessions with a lagging cursor that is ours or a dead process's, and the next `after`."""
    query = """SELECT cursors.session, cursors.owner, cursors.seq < turns.seq OR ended_at IS NOT NULL AS is_behind
               FROM unobserved cursors JOIN turns ON n = turn WHERE observer = $observer AND cursors.session > $after
               ORDER BY cursors.session, turn LIMIT $limit"""
    rows = await db.run(query, observer=observer, after=after, limit=PAGE)
    owners = sorted({row.owner for row in rows if row.is_behind} - {db.me})
    others = {owner for owner in owners if await db.is_alive(owner)}
    sessions = dict.fromkeys(row.session for row in rows if row.is_behind and row.owner not in others)
    return list(sessions), rows[-1].session if len(rows) == PAGE else None


async def backlogs(db: Db, observers: Collection[str]) -> dict[str, int]:
    """Returns, for each observer, how many turns have ended without its being notified of the ending."""
    query = """SELECT observer, count(*) FROM unobserved JOIN turns ON n = turn WHERE ended_at IS NOT NULL AND (
                   observer = '' OR NOT EXISTS (
                       SELECT 1 FROM unobserved shared WHERE shared.turn = n AND shared.observer = ''))
               GROUP BY observer"""
    turns: dict[str, int] = dict(await db.run(query))
    return {observer: turns.get(observer, 0) + turns.get(EVERYBODY, 0) for observer in observers}
