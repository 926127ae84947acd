"""Finds the skills of a space: `skills/[CATEGORY/]NAME/SKILL.md`, and those that plugins add."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from turnkeeper.config.files import error_in, read_text
from turnkeeper.config.users import Space
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import clean, one_line
from turnkeeper.features.skills import dialects
from turnkeeper.features.skills.front_matter import FrontMatter
from turnkeeper.features.skills.settings import SKILLS
from turnkeeper.features.skills.skill import FILE, Skill
from turnkeeper.runtime.engine import Engine
from turnkeeper.sandbox.paths import entries, version
from turnkeeper.tools.files.guarded_files import GuardedFiles, guarded_files_of
from turnkeeper.tools.protocol import ToolError

_LONGEST_DESCRIPTION = 1024  # the limit of the Agent Skills format
_DEEPEST = 4


def described(text: str, file: Path) -> Skill:
    """The skill that the front matter of `text` describes. Raises ConfigError."""
    front = FrontMatter(text, file)
    if not isinstance(description := front.prose("description"), str) or not description.strip():
        raise error_in(file, "its front matter has no description.")
    name = str(front.prose("name") or "").strip() or file.parent.name
    return Skill(
        one_line(clean(name), 100),
        one_line(clean(description), _LONGEST_DESCRIPTION),
        file,
        platforms=dialects.platforms_in(front),
        variables=dialects.variables_in(front, text),
        required_tools=dialects.tools_in(front, "requires"),
        replaced_by_tools=dialects.tools_in(front, "fallback_for"),
        is_only_for_people=dialects.is_only_for_people(front),
        warning=f"A field is ignored. {front.errors[0]}" if front.errors else "",
    )


@functools.lru_cache(maxsize=16_384)
def _read(files: GuardedFiles | None, path: str, _version: object) -> Skill:
    """A plugin's files need no guard, as the agent cannot plant links among them."""
    file = Path(path)
    try:
        return described(files.read(file) if files else read_text(file), file)
    except (ConfigError, ToolError) as error:
        return Skill(one_line(clean(file.parent.name), 100), "", file, problem=str(error))


def skill_files(folder: str, depth: int = 0) -> Iterator[str]:
    if depth and os.path.isfile(usual := f"{folder}/{FILE}"):  # noqa: PTH113 - this runs for each skill of each session
        yield usual
        return
    found = sorted(entries(folder), key=lambda entry: entry.name)
    own = [entry.path for entry in found if entry.name.lower() == FILE.lower() and entry.is_file()]
    if depth and own:
        yield own[0]
    elif depth < _DEEPEST:
        for entry in found:
            if not entry.name.startswith(".") and entry.is_dir():
                yield from skill_files(entry.path, depth + 1)


def _of_a_plugin(name: str, file: Path, description: str) -> Skill:
    """The plugin names and describes it, so its file needs no front matter."""
    skill = _read(None, os.path.realpath(file), version(str(file)))
    description = one_line(clean(description), _LONGEST_DESCRIPTION) or skill.description
    return replace(skill, name=name, description=description, problem="")


class Skills:
    """The skills that one space has: the plugins', the home's and its own. The owner's own are the home's.

    The folders are read once, at the first use.
    """

    def __init__(self, engine: Engine, space: Space) -> None:
        home = engine.home.path
        self.engine, self.space = engine, space
        self.folder, self.files = space.folder(home) / "skills", guarded_files_of(home, space)
        self._folders = {home / "skills": guarded_files_of(home, Space()), self.folder: self.files}
        self._of_plugins = engine.builder.skills
        self._disabled = {name.lower() for name in SKILLS.of(engine.home.settings).disabled}

    @functools.cached_property
    def all(self) -> dict[str, Skill]:
        """Every skill by its name, even if it is not usable."""
        found = {name: self._marked(_of_a_plugin(name, *given), "") for name, given in self._of_plugins.items()}
        read = [
            (_read(files, path, version(path)), path[len(str(folder)) + 1 :].rpartition("/")[0])
            for folder, files in self._folders.items()
            for path in skill_files(str(folder))
        ]
        for skill, place in sorted(read, key=lambda one: bool(one[0].problem)):  # A broken skill takes no other's name.
            name = next((one for one in (skill.name, place) if one not in found), f"own/{place}")
            marked = self._marked(skill, place)
            found[name] = marked if name == skill.name else replace(marked, name=name)
        return found

    def _marked(self, skill: Skill, place: str) -> Skill:
        names = (skill.name, place, place.rpartition("/")[2])
        is_disabled = self._disabled and any(name.lower() in self._disabled for name in names if name)
        return replace(skill, is_disabled=True) if is_disabled else skill

    @property
    def usable(self) -> list[Skill]:
        return [skill for skill in self.all.values() if skill.is_usable]

    def is_linked(self, skill: Skill) -> bool:
        """Whether a link leads to its file. An agent may change such a file, or a link on the way, without approval."""
        if skill.name in self._of_plugins:
            return False
        folder = next(one for one in self._folders if skill.file.is_relative_to(one))
        return skill.file.resolve() != folder.resolve() / skill.file.relative_to(folder)

    def folder_to_change(self, skill: Skill) -> Path:
        """The folder of skills that holds this one. Raises InvalidInputError if the space may only read it."""
        if skill.name in self._of_plugins:
            raise InvalidInputError(f"{skill.name} belongs to a plugin, so it cannot be changed or removed here.")
        folder = next(one for one in self._folders if skill.file.is_relative_to(one))
        if folder != self.folder and self.space.is_confined:
            advice = "Save yours under another name."
            raise InvalidInputError(f"{skill.name} is shared, and only an admin can change it. {advice}")
        return folder

    def find(self, name: str) -> Skill:
        """Like `named`, and raises InvalidInputError for a skill that is not usable."""
        if obstacle := (skill := self.named(name)).obstacle:
            raise InvalidInputError(obstacle)
        return skill

    def named(self, name: str) -> Skill:
        """Find a skill by its name, with or without a `PLUGIN:` prefix, or by the end of its folder's path."""
        if name in self.all:
            return self.all[name]
        path = name.strip().rpartition(":")[2].lower()
        fitting = [
            one for one in self.all.values() if path == one.name.lower() or str(one.folder).lower().endswith(f"/{path}")
        ]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            choices = ", ".join(one.name for one in fitting)
            raise InvalidInputError(f'"{one_line(name, 80)}" may be any of {choices}. Name one.')
        advice = did_you_mean(name, (one.name for one in self.usable)) or f"Skills are folders in {self.folder}."
        raise InvalidInputError(f'There is no skill named "{one_line(name, 80)}". {advice}')

    def read(self, skill: Skill, file: Path) -> str:
        if skill.name in self._of_plugins:
            return clean(read_text(file))
        return next(files for folder, files in self._folders.items() if skill.file.is_relative_to(folder)).read(file)
