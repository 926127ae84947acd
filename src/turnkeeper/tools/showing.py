"""What a person sees of a call before approving it.

The runner compares the text before and after approval, so equal effects must give equal text, and others must not.
"""

import hashlib
import os
from collections.abc import Iterator
from itertools import groupby

from turnkeeper.core.text import clean, count
from turnkeeper.redaction.scanner import Scanner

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


def diff(old: str, new: str, scanner: Scanner | None = None) -> tuple[str, bool]:
    """A unified diff of bounded length with secrets redacted, and whether the diff is complete."""
    from turnkeeper.tools.hunks import Hunks

    lines = Hunks(old, new).lines(scanner or Scanner(()))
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
