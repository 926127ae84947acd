"""The lines that show what a turn is doing: its calls, its edits and its to-do list."""

import re
from collections.abc import Mapping
from typing import Any

from turnkeeper.commandline import wording
from turnkeeper.core.text import count, one_line
from turnkeeper.interfaces.cli.styling import ADDED, REMOVED, Line, diff_lines
from turnkeeper.views import phrases
from turnkeeper.views.events import Event

_MOST_DIFF_LINES, _LONGEST_DIFF_LINE = 40, 240
_CUT = re.compile(r"(?m)^\[.*In all, (.*)\.\]$")  # how the file tools end a diff that is too long for an event
_TODO_STYLES = {"in_progress": "bold", "pending": ""}


class Progress:
    """Give it one turn's events, in order."""

    def __init__(self, *, with_diffs: bool = False) -> None:
        self._with_diffs = with_diffs
        self._asked_about: list[Mapping[str, Any]] = []  # the arguments of calls whose diff a request has shown

    def lines(self, event: Event) -> list[Line]:
        data = event.data
        match event.name:
            case "tool.started" if data["name"] == "todo":  # The list itself follows.
                return []
            case "todo.updated":
                texts = zip(phrases.todo(data["items"]), data["items"], strict=True)
                lines = [Line(text, _TODO_STYLES.get(item["status"], "dim")) for text, item in texts]
                return lines or [Line("The to-do list is empty.", "dim")]
            case "turn.steered":
                return [Line(f"> {one_line(data['text'])}", "bold")]
            case "history.cleared":
                return [Line("Old tool results were cleared to make room.", "dim")]
            case "turn.waiting":
                self._asked_about.append(data["pending"]["arguments"])
                return []
            case "tool.finished" if self._with_diffs and data.get("diff"):
                return self._call(event) + _edit(data["diff"], is_known=data["arguments"] in self._asked_about)
            case "tool.finished" if self._with_diffs and (data["name"], data["outcome"]) == ("terminal", "ok"):
                is_over = '"exit_code":null' not in data["result"]
                return [Line(f"  {phrases.result(data['result'])}", "dim")] if is_over else []
            case _:
                return self._call(event)

    def _call(self, event: Event) -> list[Line]:
        return [Line(text, "dim")] if (text := wording.progress(event)) else []


def _edit(diff: str, *, is_known: bool) -> list[Line]:
    """The start of a diff, under a count of its changes. The call's own line has named the file."""
    lines = [line for line in diff_lines(diff, heading="heading") if line.style != "heading"]
    added, removed = (sum(line.style == style for line in lines) for style in (ADDED, REMOVED))
    cut = _CUT.search(diff)
    totals = Line(f"  {cut[1]}" if cut else f"  {count(added, 'line')} added and {removed} removed", "dim")
    shown = [Line(f"  {_shortened(text)}", style) for text, style in lines[:_MOST_DIFF_LINES]]
    if rest := len(lines) - len(shown):
        shown.append(Line(f"  [{'Over ' if cut else ''}{count(rest - bool(cut), 'more line')}]", "dim"))
    return [totals] if is_known else [totals, *shown]


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_DIFF_LINE else f"{text[:_LONGEST_DIFF_LINE]}…"
