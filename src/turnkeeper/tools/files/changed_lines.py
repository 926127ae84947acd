"""What the model and people see of a change to a file, once it is made."""

from collections.abc import Iterator
from itertools import groupby

from turnkeeper.core.text import count, size
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.tools.comparing import shared_start
from turnkeeper.tools.hunks import Hunks
from turnkeeper.tools.paging import excerpt
from turnkeeper.tools.showing import quoted

_MOST_LINES = 600
_BYTES_FOR_PEOPLE = 18_000  # The runner cuts a longer diff in the middle of a line.
_BYTES_FOR_THE_MODEL = 3000
_LONGEST_LINE = 400


class ChangedLines:
    def __init__(self, before: str, after: str, scanner: Scanner) -> None:
        hunks = Hunks(before, after)
        self._lines = list(_shortened(hunks.lines(scanner, _MOST_LINES + 1)))
        self._totals = f"{count(hunks.added, 'line')} added and {hunks.removed} removed"

    def for_the_model(self, room: int) -> str:
        return self._within(min(room, _BYTES_FOR_THE_MODEL))

    def for_people(self, name: str, *, is_new: bool) -> str:
        """A unified diff, which is empty if the text is the same."""
        old, new = (quoted(name if name.startswith("/") else f"{side}/{name}") for side in "ab")
        hunks = self._within(_BYTES_FOR_PEOPLE)
        return hunks and f"--- {'/dev/null' if is_new else old}\n+++ {new}\n{hunks}\n"

    def _within(self, room: int) -> str:
        for index, line in enumerate(self._lines):
            room -= size(line) + 1
            if room < 0 or index == _MOST_LINES:
                return "\n".join([*self._lines[:index], f"[The rest is not shown. In all, {self._totals}.]"])
        return "\n".join(self._lines)


def _shortened(lines: list[str]) -> Iterator[str]:
    """Cut long lines down to the part in which the removed and the added one begin to differ."""
    for _, group in groupby(lines, key=lambda line: line[0] in "-+"):
        run = list(group)
        removed = sum(line[0] == "-" for line in run)
        for index, line in enumerate(run):
            if len(line) <= _LONGEST_LINE:
                yield line
                continue
            other = index + removed if index < removed else index - removed
            column = shared_start(line[1:], run[other][1:]) if removed and other < len(run) else 0
            yield line[0] + excerpt(line[1:], column, _LONGEST_LINE // 2)
