"""`session_search`: earlier turns, by the store's full-text index."""

import re

from msgspec import Struct

from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Turn
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.store.filters import TurnFilter
from turnkeeper.tools.arguments import define
from turnkeeper.tools.paging import whole_items
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

_MOST_TURNS, _MOST_WORDS = 20, 12
_SHORTEST_EXCERPT, _EXCERPT = 120, 600


class Search(Struct, frozen=True):
    query: str
    limit: int = 5


def session_search(engine: Engine) -> Tool:
    def prepare(call: Search, context: Context) -> Prepared:
        words = tuple(word for word in re.findall(r"\w+", call.query) if word not in ("AND", "OR"))[:_MOST_WORDS]
        if not words:
            raise ToolError("The query has no words.")

        async def run() -> Output:
            service = Service(engine, Principal.of_call(context))
            turns = await _found(service, words, min(max(call.limit, 1), _MOST_TURNS))
            # Each turn has two excerpts. They shrink before any turn is left out.
            length = min(max(context.output_cap // (3 * len(turns) or 1), _SHORTEST_EXCERPT), _EXCERPT)
            found = [_shown(turn, words, length) for turn in turns]
            return Output(whole_items(found, context.output_cap, "turns") or "Nothing was found.")

        return Prepared(run)

    return define("session_search", "Find earlier conversations by keywords.", Search, prepare, repeatable=True)


async def _found(service: Service, words: tuple[str, ...], limit: int) -> list[Turn]:
    """Turns with all the words, or else with any."""
    if found := await service.turns(TurnFilter(words=words), limit):
        return found
    some = {turn.id: turn for word in words for turn in await service.turns(TurnFilter(words=(word,)), limit)}
    return list(some.values())[:limit]


def _shown(turn: Turn, words: tuple[str, ...], length: int) -> str:
    def excerpt(text: str) -> str:
        found = re.search("|".join(words), text, re.IGNORECASE)
        start = max(found.start() - length // 3, 0) if found else 0
        return ("…" if start else "") + one_line(text[start:], length)

    answer = excerpt(turn.answer.text) if turn.answer else f"(none: {turn.reason})"
    return f"[{turn.created_at[:16]} UTC, session {turn.session}]\nUser: {excerpt(turn.input)}\nAnswer: {answer}"
