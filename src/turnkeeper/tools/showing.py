"""What a person sees of a call before approving it.

The runner compares the text before and after approval, so equal effects must give equal text, and others must not.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from os.path import commonprefix

from turnkeeper.core.text import clean, count
from turnkeeper.tools.file_secrets import masked_alike

_CONTEXT = 3
# The time that difflib takes grows with the lines times the changes. Beyond these, all lines count as replaced.
_MOST_LINES, _MOST_WORK = 50_000, 20_000_000
# Added lines have their own budget, so that a long deletion cannot push them out.
_ADDED_CHARACTERS, _OTHER_CHARACTERS = 8000, 4000
_SHORTEST_PART = 200  # of a line that is cut


def quoted(name: str) -> str:
    """Escape an unprintable name, so that it cannot forge more lines of the approval request."""
    return name if name.isprintable() else ascii(name)


def located(name: str, real: str, folder: str) -> str:
    """Show the path `real`, with a note if `name`, relative to `folder`, reaches it through a link."""
    plain = os.path.normpath(os.path.join(folder, os.path.expanduser(name)))  # noqa: PTH111, PTH118 - no link is read
    return quoted(real) if plain == real else f"{quoted(real)} (a link leads there from {quoted(name)})"


def diff(old: str, new: str) -> tuple[str, bool]:
    """A unified diff of bounded length with secrets redacted, and whether the diff is complete."""
    lines = list(_unified(old, new))
    if not lines:
        return "(The text stays the same.)", True
    kept, whole = list(_within_room(lines)), "\n".join(lines)
    if kept == lines:
        return clean(whole), True
    shown: list[str] = []
    for is_left_out, run in groupby(kept, key=lambda line: not line):
        part = list(run)
        shown += [f"[{count(len(part), 'line')} not shown]"] if is_left_out else part
    added, removed = (sum(line[0] == sign for line in lines) for sign in "+-")
    totals = f"Lines added in all: {added:,}; removed: {removed:,}. Checksum: {checksum(whole)}."
    return clean("\n".join([f"[Only a part of the change is shown. {totals}]", *shown])), False


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _lines(text: str) -> list[str]:
    *lines, last = text.split("\n")
    return [*lines, f"{last}\n\\ No newline at end of file"] if last else lines


def _unified(before: str, after: str) -> Iterator[str]:
    """Yield the lines of a unified diff. Only the text between the common prefix and suffix is compared."""
    if before == after:
        return
    old, new = _lines(before), _lines(after)
    shown_old, shown_new = map(_lines, masked_alike(before, after))
    start = max(len(commonprefix([old, new])) - _CONTEXT, 0)  # noqa: RUF071 - these are lines, not paths
    end = max(len(commonprefix([old[start:][::-1], new[start:][::-1]])) - _CONTEXT, 0)  # noqa: RUF071
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    for hunk in _hunks(old, new):
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = hunk[0], hunk[-1]
        yield f"@@ -{_span(start + old_start, old_end - old_start)} +{_span(start + new_start, new_end - new_start)} @@"
        for kind, old_from, old_to, new_from, new_to in hunk:
            sign = " " if kind == "equal" else "-"
            yield from (f"{sign}{line}" for line in shown_old[start + old_from : start + old_to])
            if kind != "equal":
                yield from (f"+{line}" for line in shown_new[start + new_from : start + new_to])


def _hunks(old: list[str], new: list[str]) -> Iterable[Sequence[tuple[str, int, int, int, int]]]:
    from difflib import SequenceMatcher

    lines = max(len(old), len(new))
    if lines > _MOST_LINES or lines * len(set(pairwise(old)) ^ set(pairwise(new))) > _MOST_WORK:
        return [[("replace", 0, len(old), 0, len(new))]]
    return SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)


def _span(start: int, length: int) -> str:
    return f"{start + bool(length)},{length}"


def _within_room(lines: list[str]) -> Iterator[str]:
    """Yield each line whole or cut to fit its budget, or an empty string if it is left out."""
    room = {True: _ADDED_CHARACTERS, False: _OTHER_CHARACTERS}
    for line in lines:
        is_added = line[0] == "+"
        left = room[is_added]
        room[is_added] -= len(line) + 1
        if len(line) <= left:
            yield line
        elif left >= _SHORTEST_PART:
            yield f"{line[:left]}… [{len(line) - left:,} more characters]"
        else:
            yield ""
