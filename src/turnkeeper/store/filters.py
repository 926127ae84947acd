"""Which turns a list holds, and which index finds them."""

from typing import NamedTuple

from msgspec import Struct

from turnkeeper.core.endings import Status
from turnkeeper.store.protocol import Db
from turnkeeper.store.search import index, terms

OPEN = (Status.QUEUED, Status.RUNNING, Status.WAITING)
# The origins of imported turns, which are older than their numbers suggest: conversations, and unattended work.
IMPORTED = ("hermes", "hermes-work")
_NARROWEST_FIRST = ("parent", "session", "person", "reason", "status", "origin")
_NO_INDEX = " || ''"  # turns a column into an expression, for which no index is used
_WALKED = 500  # the newest turns that a mix of filters is tried on, before the search index is asked for older ones
_MARGIN = 100  # turns
_LAST = 2**63 - 1


class TurnFilter(Struct, frozen=True):
    session: str | None = None
    status: str | None = None
    reason: str | None = None
    origin: str | None = None
    sender: str | None = None
    parent: str | None = None
    person: str | None = None
    space: str | None = None  # in a search: a group's
    since: float | None = None  # accepted at this instant or later
    until: float | None = None  # accepted before this instant

    @property
    def facets(self) -> dict[str, str]:
        """The columns that must match, with their values."""
        return {name: value for name in index.FACETS if (value := getattr(self, name)) is not None}

    @property
    def labels(self) -> list[list[str]]:
        """The labels that the index holds for every ended turn that passes, each as a list of one choice."""
        return [
            [terms.label(name, value)]
            for name, value in self.facets.items()
            if name != "person" or self.session is None  # Few of a session's turns are anybody else's.
        ]


class Span(NamedTuple):
    """The numbers of the first and last turns to look at."""

    first: int = 1
    last: int = _LAST


async def numbers(db: Db, wanted: TurnFilter, limit: int, before: int | None = None) -> list[int]:
    """Returns the turns that pass, newest first."""
    span, column = await span_of(db, wanted, _LAST if before is None else before - 1), _indexed_column(wanted)
    if column is None or len(wanted.facets) == 1 or wanted.status in OPEN:
        return await _walk(db, wanted, span, limit)
    edge = await _edge(db, column, wanted.facets[column], span)
    found = await _walk(db, wanted, Span(edge + 1, span.last) if edge else span, limit)
    if edge and len(found) < limit:
        found += await _older(db, wanted, Span(span.first, edge), limit - len(found))
    return found


async def passing(db: Db, wanted: TurnFilter, turns: list[int]) -> list[int]:
    """Returns those of the turns whose rows pass, newest first."""
    where, arguments = _conditions(wanted, None)
    query = f"SELECT n FROM turns WHERE n {db.is_among} AND {where} ORDER BY n + 0 DESC"
    return await db.column(query, numbers=str(turns), **arguments)


async def of_session(db: Db, wanted: TurnFilter, span: Span, most: int, *, oldest_first: bool = False) -> list[int]:
    """Returns the ended turns that pass, by walking the filter's session."""
    where, arguments = _conditions(wanted, None)
    way = _along("session", "ASC" if oldest_first else "DESC")
    query = f"SELECT n FROM turns WHERE {where} AND reason IS NOT NULL AND {way} LIMIT $most"
    return await db.column(query, span=span, most=most, **arguments)


async def newest(db: Db) -> int:
    return await db.value("SELECT max(n) FROM turns") or 0


async def span_of(db: Db, wanted: TurnFilter, last: int) -> Span:
    """Narrows a range of dates to a range of numbers, by the index of endings.

    Turns are numbered in the order of time, unless a clock was wrong. So the range has a margin, an end is left open if
    the store's first or last turn belies it, and the rows still have to be checked. Imported turns are out of that
    order, so they set no end, and are never cut off.
    """
    first = 1
    if wanted.since is not None:
        query = """SELECT n, origin FROM turns WHERE ended_at < $at
                     AND (SELECT created_at FROM turns ORDER BY n LIMIT 1) < $at ORDER BY ended_at DESC LIMIT $most"""
        if earlier := await _margin(db, query, wanted.since):
            first = min(earlier)
    if wanted.until is not None:
        query = """SELECT n, origin FROM turns WHERE ended_at >= $at AND created_at >= $at
                     AND (SELECT created_at FROM turns ORDER BY n DESC LIMIT 1) >= $at ORDER BY ended_at LIMIT $most"""
        if later := await _margin(db, query, wanted.until):
            query = f"SELECT n FROM turns WHERE {_along('origin')} LIMIT 1"
            for origin in IMPORTED:
                later += await db.column(query, origin=origin, span=Span())
            last = min(last, max(later))
    return Span(first, last)


async def _margin(db: Db, query: str, at: float) -> list[int]:
    """Returns a whole margin of turns that are numbered in the order of time, or else nothing."""
    found = [n for n, origin in await db.run(query, at=at, most=_MARGIN) if origin not in IMPORTED]
    return found if len(found) == _MARGIN else []


async def _edge(db: Db, column: str, value: str, span: Span) -> int | None:
    """Returns the newest turn with that value that is too far back to walk to."""
    has_ended = "ended_at IS NOT NULL" if column in ("status", "reason") else "TRUE"
    query = f"SELECT n FROM turns WHERE {has_ended} AND {_along(column)} LIMIT 1 OFFSET {_WALKED}"
    return await db.value(query, span=span, **{column: value})


async def _walk(db: Db, wanted: TurnFilter, span: Span, limit: int, *, only_open: bool = False) -> list[int]:
    is_open = only_open or wanted.status in OPEN
    column = _indexed_column(wanted, is_open=is_open)
    where, arguments = _conditions(wanted, column if is_open else None)
    if is_open or wanted.status or wanted.reason:  # This is implied, but a partial index applies only if it is said.
        where += " AND ended_at IS NULL" if is_open else " AND ended_at IS NOT NULL"
    way = "n + 0 BETWEEN $span.first AND $span.last ORDER BY n + 0 DESC" if is_open else _along(column)
    return await db.column(
        f"SELECT n FROM turns WHERE {where} AND {way} LIMIT $most", span=span, most=limit, **arguments
    )


def _along(column: str | None, order: str = "DESC") -> str:
    """Returns SQL that walks the column's index.

    The value is named twice. Given an equality, PostgreSQL would walk all turns by number whenever it expected a match
    soon, though the last match may be long ago.
    """
    within = "n BETWEEN $span.first AND $span.last ORDER BY"
    return (
        f"{column} IN (${column}, ${column}) AND {within} {column} {order}, n {order}"
        if column
        else f"{within} n {order}"
    )


async def _older(db: Db, wanted: TurnFilter, span: Span, limit: int) -> list[int]:
    """The search index has only ended turns, and after an upgrade it lacks the older ones for a while."""
    unindexed = await index.unindexed_up_to(db)
    first, last = max(span.first, unindexed + 1), span.last
    found = await _walk(db, wanted, Span(first, last), limit, only_open=True)
    most, ended = limit + 2 * _MARGIN, list[int]()
    while first <= last and len(ended) < limit:
        labelled = await db.matching(wanted.labels, first, last, most)
        ended += await passing(db, wanted, labelled)
        last = labelled[-1] - 1 if len(labelled) == most else 0
    found = sorted({*found, *ended}, reverse=True)[:limit]
    if unindexed and len(found) < limit:
        found += await _walk(db, wanted, Span(span.first, min(span.last, unindexed)), limit - len(found))
    return found


def _conditions(wanted: TurnFilter, indexed: str | None) -> tuple[str, dict[str, object]]:
    conditions = []
    for name in wanted.facets:
        column = "(SELECT space FROM sessions WHERE name = session)" if name == "space" else name
        conditions.append(f"{column}{'' if name == indexed else _NO_INDEX} = ${name}")
    conditions += ["created_at >= $since"] * (wanted.since is not None)
    conditions += ["created_at < $until"] * (wanted.until is not None)
    return " AND ".join(conditions) or "TRUE", wanted.facets | {"since": wanted.since, "until": wanted.until}


def _indexed_column(wanted: TurnFilter, *, is_open: bool = False) -> str | None:
    """A planner without statistics would walk a million turns of one origin, in search of the few that pass the rest.

    So only the narrowest column is left bare for its index, and the others are made expressions.
    """
    candidates = ("parent", "session") if is_open else _NARROWEST_FIRST  # open turns are few already
    return next((name for name in candidates if getattr(wanted, name) is not None), None)
