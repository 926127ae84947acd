"""The hunks of a unified diff, with secrets redacted."""

from collections.abc import Iterator
from itertools import islice

from turnkeeper.redaction.scanner import Scanner, merged
from turnkeeper.tools.comparing import Difference, differences
from turnkeeper.tools.file_secrets import REACH, masked_alike

_CONTEXT = 3
_Row = tuple[str, int]  # a sign and the index of a line, or a heading and -1


class Hunks:
    def __init__(self, before: str, after: str) -> None:
        self._old, self._new = _lines(before), _lines(after)
        self._changes = list(differences(self._old, self._new))
        self.removed = sum(change.old_end - change.old_start for change in self._changes)
        self.added = sum(change.new_end - change.new_start for change in self._changes)

    def lines(self, scanner: Scanner, most: int | None = None) -> list[str]:
        """The first `most` lines of the diff. Redaction is slow, so it covers only those and the lines around them."""
        rows = list(islice(self._rows(), most))
        old_indexes = _around([index for sign, index in rows if sign in ("-", " ")], len(self._old))
        new_indexes = _around([index for sign, index in rows if sign == "+"], len(self._new))
        sides = (self._old, old_indexes), (self._new, new_indexes)
        texts = ("\n".join(lines[index].removesuffix("\n") for index in indexes) for lines, indexes in sides)
        old, new = (
            {index: line + _ending(lines[index]) for index, line in zip(indexes, text.split("\n"), strict=False)}
            for (lines, indexes), text in zip(sides, masked_alike(next(texts), next(texts), scanner), strict=True)
        )
        return [sign if index < 0 else sign + (new if sign == "+" else old)[index] for sign, index in rows]

    def _rows(self) -> Iterator[_Row]:
        for hunk in self._groups():
            first, last = hunk[0], hunk[-1]
            before, after = min(first.old_start, _CONTEXT), min(len(self._old) - last.old_end, _CONTEXT)
            old = _span(first.old_start - before, last.old_end + after)
            yield f"@@ -{old} +{_span(first.new_start - before, last.new_end + after)} @@", -1
            done = first.old_start - before
            for change in hunk:
                yield from ((" ", index) for index in range(done, change.old_start))
                yield from (("-", index) for index in range(change.old_start, change.old_end))
                yield from (("+", index) for index in range(change.new_start, change.new_end))
                done = change.old_end
            yield from ((" ", index) for index in range(done, done + after))

    def _groups(self) -> Iterator[list[Difference]]:
        group: list[Difference] = []
        for change in self._changes:
            if group and change.old_start - group[-1].old_end > 2 * _CONTEXT:
                yield group
                group = []
            group.append(change)
        if group:
            yield group


def _lines(text: str) -> list[str]:
    """A last line that has no newline is marked with one, so that it differs from every other line."""
    *lines, last = text.split("\n")
    return [*lines, f"{last}\n"] if last else lines


def _ending(line: str) -> str:
    return "\n\\ No newline at end of file" if line.endswith("\n") else ""


def _around(indexes: list[int], length: int) -> list[int]:
    spans = merged([(max(index - REACH, 0), min(index + REACH, length)) for index in indexes])
    return [index for start, end in spans for index in range(start, end)]


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
