"""The forms in which `search_files` gives what it has found."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from turnkeeper.tools.files.definitions import OutputMode


class FoundLine(NamedTuple):
    file: str
    number: int
    text: str
    is_match: bool  # Otherwise it is near a match, though perhaps one in the file before or after its own.


class Result(NamedTuple):
    text: str
    counts: bool = True  # toward the limit and the offset. The lines that follow a match do not.
    before: tuple[str, ...] = ()


def results(lines: Iterable[FoundLine], mode: OutputMode, context: int) -> Iterator[Result]:
    for file, found in groupby(lines, key=lambda line: line.file):
        match mode:
            case "content":
                yield from _with_context(found, context)
            case "files_only":
                yield Result(file)
            case "count":
                yield Result(f"{file}:{sum(1 for _ in found)}")


def _with_context(lines: Iterable[FoundLine], context: int) -> Iterator[Result]:
    """As grep does, this marks a match with colons, and a line near one with dashes."""
    waiting: deque[str] = deque(maxlen=context)
    shown_until = 0
    for file, number, text, is_match in lines:
        if is_match:
            yield Result(f"{file}:{number}:{text}", before=tuple(waiting))
            waiting.clear()
            shown_until = number + context
        elif number <= shown_until:
            yield Result(f"{file}-{number}-{text}", counts=False)
        else:
            waiting.append(f"{file}-{number}-{text}")
