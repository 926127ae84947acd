"""Finding a text in a file in spite of indentation, trailing space and look-alike characters, and nothing else."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from turnkeeper.tools.files.lookalikes import Line, Offsets, bare, folded
from turnkeeper.tools.protocol import ToolError

_MOST_WORK = 50_000_000  # characters that are compared for places that turn out not to fit
_IN_A_WORD = re.compile(r"(?:(?![\u0e00-\u0eff\u2e80-\U0003ffff])\w){2}")  # Thai and CJK have no spaces between words


class Place(NamedTuple):
    """A span of the file. It takes in the indentation of a first line and the trailing space of a last, if whole."""

    start: int
    end: int
    line: int  # from 1
    starts_a_line: bool


def exact_starts(text: str, old: str) -> Iterator[int]:
    at = text.find(old)
    while at >= 0:
        yield at
        at = text.find(old, at + len(old))


def loose_places(text: str, old: str) -> Iterator[Place]:
    """Each place in order, also those that overlap. Raises ToolError if there are too many to try."""
    wanted, first, last = bare(old), Line.of(old.partition("\n")[0]), Line.of(old.rpartition("\n")[2])
    if not wanted.strip("\n") or (last.trail and not last.body):
        return
    haystack = bare(text)
    if (at := haystack.find(wanted)) < 0:
        return
    file, number, line_start, counted = _File(text), 0, 0, 0
    for _ in range(_MOST_WORK // (len(wanted) + 500)):
        number += haystack.count("\n", counted, at)
        line_start, counted = haystack.rfind("\n", counted, at) + 1 or line_start, at
        end_column = len(wanted.rpartition("\n")[2]) + (0 if "\n" in wanted else at - line_start)
        start = file.start(number, at - line_start, first)
        end = file.end(number + wanted.count("\n"), end_column, last)
        if start is not None and end is not None:
            yield Place(start, end, number + 1, starts_a_line=bool(first.body) and at == line_start)
        if (at := haystack.find(wanted, at + 1)) < 0:
            return
    raise ToolError("old_string is not in the file exactly, and is like too many places. Add the lines around it.")


class _File:
    """Maps the ends of a match in the bare text to offsets in the file, or to None if a match cannot end there."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._parsed: dict[int, tuple[int, str, Offsets]] = {}

    def start(self, number: int, column: int, first: Line) -> int | None:
        if not first.body:
            return self._starts[number + 1] - 1
        if column == 0:
            return self._starts[number]
        space = folded(first.lead)
        return self._cut(number, column - len(space)) if self._parse(number)[1].endswith(space, 0, column) else None

    def end(self, number: int, column: int, last: Line) -> int | None:
        if not last.body:
            return self._starts[number]
        body, space = self._parse(number)[1], folded(last.trail)
        if column == len(body):
            return self._starts[number + 1] - 1
        return self._cut(number, column + len(space)) if body.startswith(space, column) else None

    def _cut(self, number: int, column: int) -> int | None:
        """A loose match never cuts a word in two, nor takes a letter from its accent."""
        start, body, offsets = self._parse(number)
        if _IN_A_WORD.match(body, column - 1) or unicodedata.combining(body[column]):
            return None
        return None if (offset := offsets.original(column)) is None else start + offset

    def _parse(self, number: int) -> tuple[int, str, Offsets]:
        if number not in self._parsed:
            lead, body, _ = Line.of(self._lines[number])
            self._parsed[number] = self._starts[number] + len(lead), folded(body), Offsets(body)
        return self._parsed[number]
