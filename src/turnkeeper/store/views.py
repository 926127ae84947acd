"""Turns and sessions, as the surfaces show them. Secrets are masked, but for the answer of one turn fetched by id."""

from msgspec.structs import replace

from turnkeeper.core.endings import Failure, Reason, Status
from turnkeeper.core.entries import Accepted, Asked, Ended, Entry
from turnkeeper.core.errors import DamageError, NotFoundError
from turnkeeper.core.replies import Usage
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Delivery, Session, Turn, TurnRecord, instant
from turnkeeper.store import damaged_journals, journal
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.filters import Selection, TurnFilter, selection
from turnkeeper.store.protocol import Db, Row

_ROW = """
    SELECT n, id, session, origin, status, depth, CASE WHEN joined THEN host END, attempts, model_calls, tool_calls,
           created_at, started_at, ended_at,
           input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd
"""
_COLUMNS = f"{_ROW}, first.body, last.body"
_ENTRIES = """
    JOIN entries first ON first.turn = n AND first.seq = 0
    LEFT JOIN entries last ON last.turn = n AND last.seq = turns.seq AND status <> 'queued' AND status <> 'running'
"""
_TURN_BY_ID = f"{_COLUMNS} FROM turns {_ENTRIES} WHERE id = $1"
_SESSIONS = """
    SELECT name, (SELECT count(*) FROM turns WHERE session = name),
           (SELECT count(*) FROM turns WHERE session = name AND ended_at IS NULL), created_at, updated_at
    FROM sessions
"""
_OPEN = (Status.QUEUED, Status.RUNNING, Status.WAITING)
_UNREADABLE = "The store is damaged, and a part of this turn cannot be read. Restore a backup to see it."
SessionCursor = tuple[float, str]  # of a session in the list: when it was last used, and its name
SessionPage = tuple[list[Session], SessionCursor | None]


def no_such_turn(turn_id: str) -> NotFoundError:
    return NotFoundError(f"There is no turn {one_line(turn_id, 60)}. List the turns to see their ids.")


async def number(db: Db, turn_id: str) -> int:
    for (n,) in await db.run("SELECT n FROM turns WHERE id = $1", turn_id):
        return int(n)
    raise no_such_turn(turn_id)


async def is_within(db: Db, turn_id: str, session: str | None, sender: str | None) -> bool:
    query = "SELECT 1 FROM turns WHERE id = $1 AND (session = $2 OR sender = $3)"
    return bool(await db.run(query, turn_id, session, sender))


async def turn(db: Db, turn_id: str, *, masked: bool = False) -> Turn:
    _check_can_end(db, turn_id)
    found = await unless_damaged(db, _whole_turn, turn_id, masked)
    return found if isinstance(found, Turn) else await _what_is_left(db, turn_id, masked)


def _check_can_end(db: Db, turn_id: str) -> None:
    if damage := db.condition.unendable.get(turn_id):
        raise DamageError(f"Turn {turn_id} has stopped, and its ending cannot be recorded. {damage}")


async def _whole_turn(db: Db, turn_id: str, masked: bool) -> Turn | None:
    for row in await db.run(_TURN_BY_ID, turn_id):
        return await _turn(db, row, masked)
    return None


async def at_rest(db: Db, turn_id: str) -> Turn | None:
    """If it has ended, or waits for a person."""
    _check_can_end(db, turn_id)
    if await db.run("SELECT 1 FROM turns WHERE id = $1 AND status IN ('queued', 'running')", turn_id):
        return None
    found = await turn(db, turn_id)
    return None if found.status in (Status.QUEUED, Status.RUNNING) else found  # another node has just woken it


async def ended(db: Db, turn_id: str) -> Turn | None:
    _check_can_end(db, turn_id)
    if await db.run("SELECT 1 FROM turns WHERE id = $1 AND ended_at IS NULL", turn_id):
        return None
    return await turn(db, turn_id)


async def place_of_ending(db: Db, turn_id: str) -> int | None:
    """In the turn's journal. None while the turn is open."""
    _check_can_end(db, turn_id)
    rows = await db.run("SELECT seq FROM turns WHERE id = $1 AND ended_at IS NOT NULL", turn_id)
    return next((int(seq) for (seq,) in rows), None)


async def turns(db: Db, wanted: TurnFilter, limit: int, after: int | None = None) -> list[Turn]:
    """Newest first, from the one past the turn with the number `after`."""
    way = selection(db, wanted, after)
    if not isinstance(found := await unless_damaged(db, _whole_turns, limit, way), DamageError):
        return found
    query = f"SELECT id FROM {way.tables} WHERE {way.where} ORDER BY {way.order} DESC LIMIT $1"
    return [await _what_is_left(db, one, masked=True) for (one,) in await db.run(query, limit, *way.values)]


async def _whole_turns(db: Db, limit: int, way: Selection) -> list[Turn]:
    query = f"{_COLUMNS} FROM {way.tables} {_ENTRIES} WHERE {way.where} ORDER BY {way.order} DESC LIMIT $1"
    return [await _turn(db, row, masked=True) for row in await db.run(query, limit, *way.values)]


async def accepted(db: Db, turn_id: str) -> Accepted:
    """A turn's message with its secrets open, to send it again."""
    ((body,),) = await db.run("SELECT body FROM entries WHERE turn = $1 AND seq = 0", await number(db, turn_id))
    entry = journal.decode(db, body)
    assert isinstance(entry, Accepted)
    return entry


async def record(db: Db, turn_id: str) -> TurnRecord:
    shown = await turn(db, turn_id, masked=True)
    ((n, history),) = await db.run("SELECT n, history FROM turns WHERE id = $1", turn_id)
    return TurnRecord(shown, history, await journal.read(db, n, masked=True))


async def records(db: Db, name: str) -> list[TurnRecord]:
    """Every turn of a session, oldest first, from before its resets too."""
    await session(db, name)
    return [
        await record(db, one) for (one,) in await db.run("SELECT id FROM turns WHERE session = $1 ORDER BY n", name)
    ]


async def session(db: Db, name: str) -> Session:
    for row in await db.run(_SESSIONS + "WHERE name = $1", name):
        return _session(row)
    raise NotFoundError(f"There is no session named {name!r}. List the sessions to see their names.")


async def sessions(db: Db, limit: int, after: SessionCursor | None = None) -> SessionPage:
    """The most recently used first, and the `after` for the rest."""
    where = "WHERE (updated_at, name) < ($2, $3)" if after else ""
    rows = await db.run(f"{_SESSIONS} {where} ORDER BY updated_at DESC, name DESC LIMIT $1", limit + 1, *(after or ()))
    last = rows[limit - 1] if len(rows) > limit else None
    return [_session(row) for row in rows[:limit]], (last[4], last[0]) if last else None


def _session(row: Row) -> Session:
    name, count, open_count, created_at, updated_at = row
    return Session(name, count, open_count, instant(created_at), instant(updated_at))


async def _deliveries(db: Db, n: int) -> tuple[Delivery, ...]:
    query = "SELECT id, target, status, attempts FROM deliveries WHERE turn = $1 AND kind = 'ending' ORDER BY n"
    return tuple(Delivery(*row) for row in await db.run(query, n))


async def _turn(db: Db, row: Row, masked: bool) -> Turn:
    *columns, first, last = row
    accepted, tail = journal.decode(db, first, masked=True), last and journal.decode(db, last, masked=True)
    if not isinstance(accepted, Accepted) or not (isinstance(tail, Ended) or row[4] in _OPEN):
        return await _what_is_left(db, row[1], masked)
    if isinstance(tail, Ended) and tail.answer and not masked and isinstance(opened := journal.decode(db, last), Ended):
        tail = replace(tail, answer=opened.answer)
    deliveries = await _deliveries(db, row[0]) if isinstance(tail, Ended) and accepted.deliver else ()
    return _shown(columns, accepted.message.text, tail, deliveries)


async def _what_is_left(db: Db, turn_id: str, masked: bool) -> Turn:
    """A turn with each part that damage has spared. Its row alone says how it ended."""
    for *columns, seq, reason in await db.run(f"{_ROW}, seq, reason FROM turns WHERE id = $1", turn_id):
        first = await damaged_journals.entry(db, columns[0], 0, masked=True)
        is_open = reason is None
        tail = await damaged_journals.entry(db, columns[0], seq, masked=masked or is_open)
        if is_open and columns[4] != Status.WAITING:
            tail = None
        if reason and not isinstance(tail, Ended):
            failure = Failure(_UNREADABLE, retryable=False) if columns[4] == Status.FAILED else None
            tail = Ended(columns[12], Reason(reason), notice=_UNREADABLE, error=failure)
        deliveries = await unless_damaged(db, _deliveries, columns[0])
        text = first.message.text if isinstance(first, Accepted) else ""
        return _shown(columns, text, tail, () if isinstance(deliveries, DamageError) else deliveries)
    raise no_such_turn(turn_id)


def _shown(row: Row, text: str, tail: Entry | None, deliveries: tuple[Delivery, ...]) -> Turn:
    _, turn_id, name, origin, status, depth, host, attempts, model_calls, tool_calls, created, started, ended = row[:13]
    ending = tail if isinstance(tail, Ended) else None
    return Turn(
        id=turn_id,
        session=name,
        origin=origin,
        input=text,
        status=Status(status),
        reason=Reason(ending.reason) if ending else None,
        answer=ending.answer if ending else None,
        notice=ending.notice if ending else None,
        error=ending.error if ending else None,
        trigger="interrupt" if depth else "message",
        interrupt_depth=depth,
        merged_into=host,
        pending=tail.pending if isinstance(tail, Asked) else None,
        attempts=attempts,
        model_calls=model_calls,
        tool_calls=tool_calls,
        usage=Usage(*row[13:]),
        deliveries=deliveries,
        created_at=instant(created),
        started_at=None if started is None else instant(started),
        ended_at=None if ended is None else instant(ended),
    )
