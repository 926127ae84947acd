"""What `session_search` shows the model."""

import itertools
from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.text import clip, one_line
from turnkeeper.core.turns import Turn
from turnkeeper.service.service import Service
from turnkeeper.store.filters import TurnFilter
from turnkeeper.tools.paging import page_of, room_in, whole_items
from turnkeeper.tools.protocol import ToolError
from turnkeeper.views.recall import INCOMPLETE
from turnkeeper.views.snippets import snippet

_SHORTEST_SNIPPET, _SNIPPET, _PREVIEW = 120, 500, 200
_NEIGHBOUR = 2000  # the characters shown of a neighbour's message, and of its answer
_NOTHING = "Nothing was found."


class Hits:
    """Words the results for the model, within `cap` bytes."""

    def __init__(self, service: Service, zone: ZoneInfo, cap: int) -> None:
        self._service, self._zone, self._cap = service, zone, cap

    async def best(self, query: str, wanted: TurnFilter, limit: int) -> str:
        found = await self._service.search(query, wanted, limit)
        notice = f"[{INCOMPLETE}]\n\n" * found.is_incomplete
        return notice + self._listed(found.turns, found.weights, _SNIPPET, self._cap - len(notice), "turns")

    async def recent(self, wanted: TurnFilter, limit: int) -> str:
        turns, heading = await self._service.recent(wanted, limit), "The last turn of each recent session:\n\n"
        return heading * bool(turns) + self._listed(turns, {}, _PREVIEW, self._cap - len(heading), "sessions")

    async def opened(self, turn: str, limit: int, offset: int) -> str:
        """The turn is shown whole, over several pages if need be. Its neighbours get the room that it leaves."""
        try:
            before, found, after = await self._service.surroundings(turn, limit // 2)
        except NotFoundError:
            raise ToolError(f"There is no turn {one_line(turn, 60)}. Give the id of a hit.") from None
        shown, room = [self._shown(found, *_texts(found))], room_in(self._cap)
        length, left = min(_NEIGHBOUR, room // 8), max(room - len(shown[0].encode()), room // 2)
        for earlier, later in itertools.zip_longest(before, after):
            pair = [
                self._shown(one, *(clip(t, length) for t in _texts(one))) if one else "" for one in (earlier, later)
            ]
            if (left := left - len("\n\n".join(["", *pair]).encode())) < 0 and len(shown) > 1:
                break
            shown = [pair[0], *shown, pair[1]]
        return page_of("\n\n".join(filter(None, shown)), offset, room)

    def _listed(self, turns: list[Turn], weights: Mapping[str, float], longest: int, cap: int, plural: str) -> str:
        """Each turn has two snippets. They shrink before any turn is left out."""
        length = min(max(cap // (3 * len(turns) or 1), _SHORTEST_SNIPPET), longest)
        shown = [self._shown(turn, *(snippet(text, weights, length).text for text in _texts(turn))) for turn in turns]
        return whole_items(shown, cap, plural) or _NOTHING

    def _shown(self, turn: Turn, message: str, answer: str) -> str:
        at = datetime.fromisoformat(turn.created_at).astimezone(self._zone)
        sender = f"User ({turn.user})" if turn.group else "User"
        heading = f"[{at:%a %Y-%m-%d %H:%M %Z}, session {turn.session}, turn {turn.id}]"
        return f"{heading}\n{sender}: {message}\nAnswer: {answer}"


def _texts(turn: Turn) -> tuple[str, str]:
    return turn.input, turn.answer.text if turn.answer else f"(none: {turn.reason or turn.status})"
