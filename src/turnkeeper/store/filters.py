"""Which turns a list holds, and which index finds them."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from turnkeeper.core.endings import Status
from turnkeeper.store import search
from turnkeeper.store.protocol import Db

OPEN = (Status.QUEUED, Status.RUNNING, Status.WAITING)
_NARROWEST_FIRST = ("parent", "session", "person", "reason", "status", "origin")
_NO_INDEX = " || ''"  # turns a column into an expression, for which no index is used


class TurnFilter(Struct, frozen=True):
    session: str | None = None
    status: str | None = None
    reason: str | None = None
    origin: str | None = None
    sender: str | None = None
    parent: str | None = None
    person: str | None = None
    words: tuple[str, ...] = ()  # all in the message or the answer of an ended turn

    @property
    def facets(self) -> dict[str, str]:
        """The columns that must match, with their values."""
        return {name: value for name, value in asdict(self).items() if isinstance(value, str)}


class Selection(NamedTuple):
    tables: str
    where: str
    order: str
    arguments: dict[str, object]


def selection(db: Db, wanted: TurnFilter, before: int | None) -> Selection:
    facets, is_open, indexed = wanted.facets, wanted.status in OPEN, _indexed_column(wanted)
    has_ended = not is_open and bool(wanted.words or wanted.status or wanted.reason)
    conditions = [f"{name if name == indexed else name + _NO_INDEX} = ${name}" for name in facets]
    tables, order, words = "turns", "n + 0" if is_open else "n", None
    if is_open or has_ended:  # This is implied, but a partial index applies only if it is spelled out.
        conditions.append("ended_at IS NULL" if is_open else "ended_at IS NOT NULL")
    if wanted.words or (has_ended and len(facets) > 1 and not wanted.person):
        matches, words = db.matching([*map(search.spaced, wanted.words), *search.labels(**facets | {"person": None})])
        tables, order = "texts CROSS JOIN turns", "texts.rowid"
        conditions += ["n = texts.rowid", matches]
    if before is not None:
        conditions.append(f"{order} < $before")
    return Selection(tables, " AND ".join(conditions) or "TRUE", order, {**facets, "words": words, "before": before})


def _indexed_column(wanted: TurnFilter) -> str | None:
    """A planner without statistics would walk a million turns of one origin, in search of the few that pass the rest.

    So only the narrowest column is left bare for its index, and the others are made expressions.
    """
    candidates = ("parent", "session") if wanted.status in OPEN else _NARROWEST_FIRST  # open turns are few already
    return next((name for name in candidates if name in wanted.facets), None)
