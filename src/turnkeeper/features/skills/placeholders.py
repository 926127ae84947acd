"""Puts a skill's real folder where its text has a placeholder, so that its commands run as they are written."""

import functools
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from turnkeeper.features.skills.dialects import OWN_FOLDER, SKILLS_FOLDER
from turnkeeper.features.skills.skill import Skill
from turnkeeper.features.skills.skills import Skills

# Besides the placeholders, this matches what changes the shell's quoting. An apostrophe inside a word is prose.
_TOKEN = re.compile(
    rf"(?P<own>{OWN_FOLDER})|(?P<shelf>{SKILLS_FOLDER})(?P<below>(?:/[\w-]+(?:\.[\w-]+)*){{0,4}})"
    r"""|\\["'`]|["`\n)]|\$\(|(?<![^\W\d])'|'(?![^\W\d])"""
)
_OPENED_BY = {"'": "'", '"': '"', ")": "$("}


class Filled(NamedTuple):
    text: str
    written: dict[str, str]  # for each path that was put in, the placeholder that it first replaced

    def unfilled(self, text: str) -> str:
        """Put the placeholders back into a text that the model has copied from this one."""
        paths = "|".join(map(re.escape, sorted(self.written, key=len, reverse=True)))
        return re.sub(rf"(?:{paths})(?![\w-])", lambda path: self.written[path[0]], text) if paths else text


def filled(text: str, skill: Skill, skills: Skills) -> Filled:
    written: dict[str, str] = {}
    quotes: list[str] = []
    shelf = functools.cache(lambda: _Shelf(skill, skills))
    sets_the_variable = re.search(r"(?m)^\W*(?:export +)?SKILL_DIR *=", text)

    def replacement(token: re.Match[str]) -> str:
        if not (token["own"] or token["shelf"]):
            _follow(quotes, token[0])
            return token[0]
        if token["variable"] and sets_the_variable:
            return token[0]
        folder, rest = (skill.folder, "") if token["own"] else shelf().locate(token["below"])
        path = _quoted(str(folder), quotes[-1] if quotes else "")
        written.setdefault(path, token[0].removesuffix(rest))
        return path + rest

    return Filled(_TOKEN.sub(replacement, text), written)


def _follow(quotes: list[str], token: str) -> None:
    """Keep track of the open quotes. A line, or a span of code in Markdown, begins with none."""
    inner = quotes[-1] if quotes else ""
    if token in ("\n", "`"):
        quotes.clear()
    elif inner == _OPENED_BY.get(token):
        quotes.pop()
    elif (token == "$(" and inner != "'") or (token in ("'", '"') and inner in ("", "$(")):
        quotes.append(token)


def _quoted(path: str, within: str) -> str:
    match within:
        case '"':
            return re.sub(r'["$`\\]', r"\\\g<0>", path)
        case "'":
            return path.replace("'", "'\\''")
        case _:
            return path if re.fullmatch(r"[\w@%+=:,./-]+", path) else shlex.quote(path)


class _Shelf:
    def __init__(self, own: Skill, skills: Skills) -> None:
        self._skills = skills
        self._by_name: dict[str, list[Path]] = {}
        for folder in (skill.folder for skill in (own, *skills.all.values())):
            self._by_name.setdefault(folder.name, []).append(folder)

    def locate(self, below: str) -> tuple[Path, str]:
        """The folder of the skill that a path names, and the rest of the path. Its category may be another by now."""
        parts = tuple(below.split("/")[1:])
        found = [(end, folder) for end, name in enumerate(parts, 1) for folder in self._by_name.get(name, ())]
        if not found:
            return self._skills.folder, below
        end, folder = max(found, key=lambda one: (one[1].joinpath(*parts[one[0] :]).exists(), *_fit(parts, *one)))
        return folder, "".join(f"/{part}" for part in parts[end:])


def _fit(parts: tuple[str, ...], end: int, folder: Path) -> tuple[bool, int]:
    return folder.parts[-end:] == parts[:end], end
