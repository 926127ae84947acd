"""What a search gives back: ranked turns, recent sessions, and a turn among its neighbours."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict, replace

from turnkeeper.core.turns import Turn
from turnkeeper.store import filters, lookups
from turnkeeper.store.filters import Span, TurnFilter
from turnkeeper.store.protocol import Db
from turnkeeper.store.search import index, ranking
from turnkeeper.views.snippets import snippet

INCOMPLETE = "Older turns are still being indexed after an upgrade, so some may be missing."
_SNIPPET = 240
_SESSIONS_TRIED = 200  # besides the number that was asked for


class ListedTurn(Turn, frozen=True, kw_only=True):
    """A turn in a list. Only a search gives it a `snippet`, which is plain text around the best matches."""

    snippet: str | UnsetType = UNSET


class Found(Struct, frozen=True):
    turns: list[Turn]  # best first
    weights: dict[str, float]  # of the query's terms
    rest: ranking.Cursor | None = None
    is_incomplete: bool = False

    def with_snippets(self) -> list[ListedTurn]:
        return [ListedTurn(**asdict(turn), snippet=self._snippet(turn)) for turn in self.turns]

    def _snippet(self, turn: Turn) -> str:
        texts = (turn.input, turn.answer.text if turn.answer else "")
        parts = [snippet(text, self.weights, _SNIPPET) for text in texts]
        return " / ".join(part.text for part in parts if part.weight) or parts[0].text


class Surroundings(NamedTuple):
    before: list[Turn]  # the nearest first, as in `after`
    turn: Turn
    after: list[Turn]


async def search(
    db: Db, query: Mapping[str, float], wanted: TurnFilter, limit: int, after: ranking.Cursor | None
) -> Found:
    best = await ranking.ranked(db, query, wanted, limit, after)
    return Found(await lookups.numbered(db, best.turns), best.weights, best.rest, await index.unindexed_up_to(db) > 0)


async def last_turns(db: Db, space: str | None, wanted: TurnFilter, limit: int) -> list[Turn]:
    """Returns the last ended turn that passes, of each of the sessions that were used most recently."""
    tests = {"space = $space": space, "name = $it.session": wanted.session}
    dates = {"updated_at >= $it.since": wanted.since, "created_at < $it.until": wanted.until}
    where = " AND ".join(test for test, value in (tests | dates).items() if value is not None) or "TRUE"
    query = f"SELECT name FROM sessions WHERE {where} ORDER BY updated_at DESC, name DESC LIMIT $most"
    span, found = await filters.span_of(db, wanted, await filters.newest(db)), list[int]()
    for session in await db.column(query, space=space, it=wanted, most=limit + _SESSIONS_TRIED):
        found += await filters.of_session(db, replace(wanted, session=session), span, 1)
        if len(found) == limit:
            break
    turns = await lookups.numbered(db, sorted(found, reverse=True))
    return sorted(turns, key=lambda turn: turn.created_at, reverse=True)  # Imported turns are numbered out of order.


async def surroundings(db: Db, turn: str, wanted: TurnFilter, most: int) -> Surroundings:
    """Returns a turn with up to `most` of its session on each side. All of them pass the filter."""
    for n, session in await db.run("SELECT n, session FROM turns WHERE id = $turn", turn=turn):
        if await filters.passing(db, wanted, [n]):
            within = replace(wanted, session=session)
            before = await filters.of_session(db, within, Span(last=n - 1), most)
            after = await filters.of_session(db, within, Span(first=n + 1), most, oldest_first=True)
            (found,) = await lookups.numbered(db, [n])
            return Surroundings(await lookups.numbered(db, before), found, await lookups.numbered(db, after))
    raise lookups.no_such_turn(turn)
