"""Characters that look alike, or cannot be seen, and that a model therefore fails to copy."""

import functools
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

INVISIBLE = (
    "\xad\u200b\u200c\u200d\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufe0e\ufe0f\ufeff"
)
_SPACES = "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_BLANK = f" \t{_SPACES}{INVISIBLE}"
_PLAIN = {
    "": INVISIBLE,
    " ": _SPACES,
    "'": "\u2018\u2019\u201a\u201b\u2032\u02bc",
    '"': "\u201c\u201d\u201e\u201f\u2033",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    "...": "\u2026",
}
_FOLDED = {character: plain for plain, characters in _PLAIN.items() for character in characters}


class Line(NamedTuple):
    """A line in three parts. A blank line is all `trail`."""

    lead: str
    body: str
    trail: str

    @staticmethod
    def of(text: str) -> "Line":
        kept = text.rstrip(_BLANK)
        body = kept.lstrip(_BLANK)
        return Line(kept[: len(kept) - len(body)], body, text[len(kept) :])

    @property
    def indent(self) -> str:
        return self.lead if self.lead.isascii() else "".join(c for c in self.lead if c not in INVISIBLE)

    @property
    def width(self) -> int:
        return len(self.indent.expandtabs())


def lines_of(text: str) -> list[Line]:
    return [Line.of(line) for line in text.split("\n")]


def folded(text: str) -> str:
    """The text with one spelling for all that look alike. Each character is folded by itself, so offsets map back."""
    return text if text.isascii() else text.translate({ord(character): _fold(character) for character in set(text)})


def bare(text: str) -> str:
    """The folded text without the space at either end of each line."""
    return "\n".join([line.strip(" \t") for line in folded(text).split("\n")])


class Offsets:
    """Maps offsets in `folded(text)` back to `text`."""

    def __init__(self, text: str) -> None:
        lengths = map(len, map(_fold, text))
        self._starts: Sequence[int] = range(len(text) + 1) if text.isascii() else [0, *accumulate(lengths)]

    def original(self, offset: int) -> int | None:
        """None if the offset lies inside a character. Invisible characters go with what is before them."""
        index = bisect_right(self._starts, offset) - 1
        return index if self._starts[index] == offset else None


@functools.lru_cache(maxsize=8192)
def _fold(character: str) -> str:
    return _FOLDED.get(character, unicodedata.normalize("NFD", character))
