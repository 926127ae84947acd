"""`session_search`: earlier turns by their words, recent sessions, and one turn among its neighbours."""

from msgspec import Struct

from turnkeeper.config import zones
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import clean
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.search import index, terms
from turnkeeper.tools.arguments import define
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

_DESCRIPTION = (
    "Search earlier conversations, best match first. No query lists recent sessions. "
    "since, until: ISO dates. turn: open that hit with its neighbours."
)
_MOST_TURNS, _LONGEST_QUERY = 50, 2000


class Search(Struct, frozen=True):
    query: str = ""
    limit: int = 10
    since: str = ""
    until: str = ""
    turn: str = ""
    offset: int = 0


def session_search(engine: Engine) -> Tool:
    def prepare(call: Search, context: Context) -> Prepared:
        _check(call)
        zone = engine.zone(context.options.user).name
        try:
            since, until = zones.period(call.since, call.until, zone)
        except InvalidInputError as error:
            raise ToolError(str(error)) from None

        async def run() -> Output:
            from turnkeeper.features.memory.hits import Hits

            hits = Hits(Service(engine, Principal.of_call(context)), zones.zone(zone), context.output_cap)
            wanted, limit = TurnFilter(since=since, until=until), min(max(call.limit, 1), _MOST_TURNS)
            if call.turn:
                return Output(await hits.opened(clean(call.turn).strip(), limit, call.offset))
            if call.query.strip():
                return Output(await hits.best(call.query, wanted, limit))
            return Output(await hits.recent(wanted, limit))

        return Prepared(run)

    return define(index.TOOL, _DESCRIPTION, Search, prepare, repeatable=True)


def _check(call: Search) -> None:
    if call.turn and (call.query.strip() or call.since or call.until):
        raise ToolError("`turn` opens one turn. Leave out `query`, `since` and `until`, or else leave out `turn`.")
    if call.offset < 0 or (call.offset and not call.turn):
        raise ToolError("`offset` reads on in an opened `turn`. For more hits, raise `limit` or give dates.")
    if len(call.query) > _LONGEST_QUERY:
        raise ToolError(f"The query is over {_LONGEST_QUERY:,} characters. Give its key words.")
    if call.query.strip() and not terms.of_query(call.query):
        raise ToolError("The query has no words. Leave it out to list recent sessions.")
