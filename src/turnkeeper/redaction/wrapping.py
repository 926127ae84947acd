"""Finding configured secrets in a text whose lines were wrapped."""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence

from turnkeeper.core.text import SHORTEST_SECRET
from turnkeeper.redaction.shapes import Span
from turnkeeper.redaction.spellings import spelled

_LONG_WORD = re.compile(r"[^\s|<>…]{20,}")  # a shorter piece of a secret could match by chance


def wrapped(text: str, forms: Sequence[str], breaks: str) -> list[Span]:
    """Returns unsorted spans. `breaks` is a pattern, without groups, for what else can stand between two lines."""
    # A line may break at a secret's own space or hyphen, or get a new hyphen, so these are ignored on both sides.
    gap = re.compile(rf"((?:{breaks}|[\s\xad-])+)")
    bare = [form for form in {gap.sub("", form) for form in forms} if len(form) >= SHORTEST_SECRET]
    return [*_whole(text, bare, gap), *_pieces(text, forms)] if bare else []


def _whole(text: str, forms: list[str], gap: re.Pattern[str]) -> Iterator[Span]:
    parts = gap.split(text)
    if not (spans := spelled("".join(parts[::2]), forms)):
        return
    ends = list(itertools.accumulate(map(len, parts[::2])))
    skipped = [0, *itertools.accumulate(map(len, parts[1::2]))]
    for span in spans:
        start, last = (place + skipped[bisect.bisect(ends, place)] for place in (span[0], span[1] - 1))
        if "".join(gap.findall(text, start, last + 1)).strip(" "):  # words with only spaces between were not wrapped
            yield start, last + 1


def _pieces(text: str, forms: Sequence[str]) -> Iterator[Span]:
    """Finds a line of a secret whose other lines are apart from it, as after a footer or in the next excerpt."""
    return (word.span() for word in _LONG_WORD.finditer(text) if any(word[0] in form for form in forms))
