"""Coloured lines on standard error, and the colours of a diff."""

import contextlib
import sys
from collections.abc import Sequence
from typing import NamedTuple

from turnkeeper.commandline import output
from turnkeeper.core.text import spelled_out

ADDED, REMOVED = "green", "red"
_STYLES = {"+": ADDED, "-": REMOVED, "@": "cyan", " ": ""}


class Line(NamedTuple):
    text: str
    style: str = ""  # as rich names it


def show(lines: Sequence[Line]) -> None:
    """Control characters are escaped. There is no colour in a pipe, or under NO_COLOR."""
    if sys.stderr.isatty() and any(line.style not in ("", "dim") for line in lines):
        from rich.console import Console
        from rich.text import Text

        styled = Text("\n").join(Text(output.plain(text), style) for text, style in lines)
        with contextlib.suppress(OSError):
            Console(stderr=True).print(styled, soft_wrap=True)
        return
    for text, style in lines:
        output.note(text, dim=style == "dim")


def diff_lines(diff: str, *, heading: str) -> list[Line]:
    """Each line of a unified diff, with invisible characters escaped. What precedes the first hunk gets `heading`."""
    lines, is_in_a_hunk = [], False
    for text in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        is_in_a_hunk = is_in_a_hunk or text.startswith("@@")
        lines.append(Line(spelled_out(text), _STYLES.get(text[:1], "dim") if is_in_a_hunk else heading))
    return lines
