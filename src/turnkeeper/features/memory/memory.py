"""`SOUL.md`, `memories/MEMORY.md`, `memories/USER.md`, and the `memory` tool."""

import functools
import logging
import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from turnkeeper.config.files import read_text
from turnkeeper.config.users import Space
from turnkeeper.core.errors import ConfigError
from turnkeeper.core.people import group_of
from turnkeeper.core.text import clean, clip, count, one_line
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.runtime.agent_builder import ResolvedAgent
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.files.guarded_files import guarded_files_of
from turnkeeper.tools.paging import room_in, whole_items
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import diff, located

log = logging.getLogger(__name__)

_FILES = {"memory": "MEMORY.md", "user": "USER.md"}
_HEADINGS = {"memory": "# Your notes from earlier sessions", "user": "# What you know of the user"}
_GROUP_HEADINGS = _HEADINGS | {"user": "# What you know of the people in this group"}
_SEPARATOR = re.compile(r"^[ \t]*§[ \t]*$", re.MULTILINE)
_MOST_CHARACTERS = 6000  # the tool lets a file grow no further, since every model request carries it
_LONGEST_SHOWN = 20_000


class Remember(Struct, frozen=True):
    action: Literal["add", "replace", "remove"]
    target: Literal["memory", "user"] = "memory"
    content: str = ""
    old_text: Annotated[str, Meta(description="A part of the one entry to replace or remove")] = ""


class Memory:
    """One space's memory. Only the persona is shared."""

    def __init__(self, home: Path, space: Space, scanner: Scanner) -> None:
        self._soul, self._folder = home / "SOUL.md", space.folder(home) / "memories"
        self._guarded, self._scanner = guarded_files_of(home, space), scanner
        self._headings = _GROUP_HEADINGS if group_of(space.name) else _HEADINGS
        self._files = {target: self._folder / name for target, name in _FILES.items()}

    def recall(self, agent: ResolvedAgent) -> str:
        """The files' part of the system prompt. An agent without the `memory` tool gets neither memory file."""
        files = {"": self._soul}
        files |= {self._headings[target]: file for target, file in self._files.items() if "memory" in agent.tools}
        texts = {heading: self._text(file) for heading, file in files.items()}
        sections = (f"{heading}\n{clip(text, _LONGEST_SHOWN)}".strip() for heading, text in texts.items() if text)
        return "\n\n".join(sections)

    def _text(self, file: Path) -> str:
        try:
            return (clean(read_text(file)) if file is self._soul else self._guarded.read(file)).strip()
        except (ToolError, ConfigError) as error:
            _warn_once(str(error))
            return ""

    def prepare(self, call: Remember, cap: int) -> Prepared:
        return Prepared(lambda: in_thread(self._change, call, cap), show=lambda: self._show(call, cap))

    def _change(self, call: Remember, cap: int) -> Output:
        with self._guarded.changing(self._folder):
            _, after = self._planned(call, cap)
            self._guarded.write(self._folder, self._files[call.target], _joined(after))
        return Output(f"Saved. It has {count(len(after), 'entry', 'entries')}, and new sessions will be told them.")

    def _show(self, call: Remember, cap: int) -> str:
        """The change, for approval. It shows the whole affected entry, since `old_text` is only a part of it."""
        before, after = self._planned(call, cap)
        file = str(self._files[call.target])
        gone, new = [one for one in before if one not in after], [one for one in after if one not in before]
        lines, _ = diff(_joined(gone) if gone else "", _joined(new) if new else "")
        return f"# Changes the entries of {located(file, os.path.realpath(file), '/')}\n{lines}"

    def _planned(self, call: Remember, cap: int) -> tuple[list[str], list[str]]:
        """The entries before and after the call."""
        content, file = call.content.strip(), self._files[call.target]
        if call.action != "remove" and (not content or _SEPARATOR.search(content)):
            raise ToolError("Give the entry as content, without a line that holds only §.")
        if self._scanner.find(content):
            raise ToolError("That holds a secret, and memory is a plain file. Note where the secret is kept instead.")
        before = [entry.strip() for entry in _SEPARATOR.split(self._guarded.read(file)) if entry.strip()]
        after = list(dict.fromkeys(_changed(before, call, content, cap)))
        if sum(map(len, after)) > max(_MOST_CHARACTERS, sum(map(len, before))):
            raise ToolError(f"It is full. Merge or remove entries first:\n{_listed(before, cap)}")
        return before, after


def memory_tool(home: Path, scanner: Scanner) -> Tool:
    def prepare(call: Remember, context: Context) -> Prepared:
        return Memory(home, context.space, scanner).prepare(call, context.output_cap)

    description = "Keep a short, lasting fact for later sessions: about the user, or about the work."
    return define("memory", description, Remember, prepare)


def _changed(entries: list[str], call: Remember, content: str, cap: int) -> list[str]:
    if call.action == "add":
        return [*entries, content]
    part = call.old_text.strip()
    found = {part} if part in entries else {entry for entry in entries if part and part in entry}
    if len(found) != 1:
        problem = f"old_text must be part of exactly one entry, and is part of {len(found)}"
        raise ToolError(f"{problem}:\n{_listed(entries, cap)}")
    kept = call.action == "replace"
    return [content if entry in found else entry for entry in entries if kept or entry not in found]


def _joined(entries: list[str]) -> str:
    return "\n§\n".join(entries) + "\n"


def _listed(entries: list[str], cap: int) -> str:
    """The entries as a list that fits `cap`. They are shortened before any is left out."""
    length = min(max(room_in(cap) // (len(entries) or 1) - 8, 40), 300)
    return whole_items([f"- {one_line(entry, length)}" for entry in entries], cap, "entries", "\n") or "(none)"


@functools.lru_cache(maxsize=64)
def _warn_once(problem: str) -> None:
    log.warning("The agent goes without a file. %s", problem)
