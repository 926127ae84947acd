"""Choosing an earlier conversation by its title."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from turnkeeper.core.errors import NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.service.service import Service
from turnkeeper.store.conversations import PastConversation

_UNNAMED = re.compile(r"s_[0-9a-f]{16,}|hermes-\d{8}_\S+")  # Only a name that somebody chose is worth showing.
_MOST_LOADED = 5000
_MOST_LISTED = 20
_UNITS = (("y", 365 * 86_400), ("mo", 30 * 86_400), ("d", 86_400), ("h", 3600), ("min", 60))


class Picker:
    """A list of conversations, the most recently used first, that words narrow down."""

    def __init__(self, conversations: Sequence[PastConversation], now: float) -> None:
        self._all, self._now = conversations, now
        self._searched = [f"{_label(one)} {_place(one)}".casefold() for one in conversations]
        self.narrow("")

    @classmethod
    async def load(cls, service: Service) -> "Picker":
        """Raises NotFoundError if there is nothing to choose from."""
        found: list[PastConversation] = []
        async with contextlib.aclosing(service.past_conversations()) as conversations:
            async for one in conversations:
                found.append(one)
                if len(found) == _MOST_LOADED:
                    break
        if not found:
            raise NotFoundError("There is no earlier conversation to resume.")
        return cls(found, service.engine.clock.now())

    def narrow(self, words: str) -> None:
        wanted = words.casefold().split()
        pairs = zip(self._all, self._searched, strict=True)
        self.matches = [
            one for one, searched in pairs if one.session == words or all(word in searched for word in wanted)
        ]
        self.words, self.place = words, 0

    def move(self, step: int) -> None:
        self.place = max(min(self.place + step, len(self.matches) - 1), 0)

    def meant(self) -> PastConversation | None:
        """The conversation that the words name beyond doubt: by its session, its whole title, or as the only match."""
        named = [one for one in self.matches if one.session.casefold() == self.words.casefold()]
        titled = [one for one in self.matches if one.title.casefold() == " ".join(self.words.casefold().split())]
        partly = [] if self.words.isdecimal() else self.matches  # A wrong number must not find a title with digits.
        return next((some[0] for some in (named[:1], titled, partly) if len(some) == 1), None)

    def row(self, one: PastConversation, width: int) -> str:
        """The workspace is left out on a narrow terminal."""
        room = min(width // 3, 36) if width >= 50 else 0
        place = _place(one) if cell_len(_place(one)) <= room else f"…{_place(one)[len(_place(one)) - room + 1 :]}"
        details = f"  {self._age(one):>9}" + (f"  {set_cell_size(place, room)}" if room else "")
        room = max(min(width - cell_len(details), 70), 2)
        title = _label(one)
        title = title if cell_len(title) <= room else f"{set_cell_size(title, room - 1)}…"
        return f"{set_cell_size(title, room)}{details}".rstrip()

    def numbered(self) -> str:
        rows = [f"{number:>2}. {self.row(one, 110)}" for number, one in enumerate(self.matches[:_MOST_LISTED], 1)]
        rest = len(self.matches) - len(rows)
        more = f" Words also find the {rest:,} older ones." if rest else ""
        return "\n".join([*rows, f"Choose with /resume NUMBER or /resume WORDS.{more}"])

    def _age(self, one: PastConversation) -> str:
        seconds = self._now - one.used_at
        return next((f"{seconds // size:.0f}{unit} ago" for unit, size in _UNITS if seconds >= size), "just now")


def _label(one: PastConversation) -> str:
    return one.title if _UNNAMED.fullmatch(one.session) else f"{one.session}: {one.title}"


def _place(one: PastConversation) -> str:
    if one.is_imported:
        return "from Hermes"
    folder = one_line(one.options.workspace or "", 1000)
    with contextlib.suppress(RuntimeError, ValueError):
        return str("~" / Path(folder).relative_to(Path.home()))
    return folder
