"""`skills/[CATEGORY/]NAME/SKILL.md`. The model sees names and descriptions, and loads a body on demand."""

import functools
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from turnkeeper.config.files import error_in, read_text
from turnkeeper.config.users import Space
from turnkeeper.core.errors import ConfigError, InvalidInputError, TurnkeeperError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import clean, one_line
from turnkeeper.features.skills import dialects
from turnkeeper.features.skills.front_matter import FrontMatter
from turnkeeper.features.skills.settings import SKILLS
from turnkeeper.features.skills.skill import PLATFORM, Skill
from turnkeeper.runtime.engine import Engine
from turnkeeper.sandbox.paths import entries
from turnkeeper.tools.files.guarded_files import GuardedFiles, guarded_files_of
from turnkeeper.tools.protocol import ToolError

log = logging.getLogger(__name__)

FILE = "SKILL.md"
_LONGEST_DESCRIPTION = 1024  # the limit of the Agent Skills format
_DEEPEST = 4
_LONGEST_LISTING = 3000  # characters of the system prompt
_HEADING = "Skills. If one fits the task, load it with skill_view before you begin:"


def described(text: str, file: Path) -> Skill:
    """The skill that the front matter of `text` describes. Raises ConfigError."""
    front = FrontMatter(text, file)
    if not isinstance(description := front.prose("description"), str) or not description.strip():
        raise error_in(file, "its front matter has no description.")
    name = str(front.prose("name") or "").partition(" #")[0].strip() or file.parent.name
    return Skill(
        one_line(clean(name), 100),
        one_line(clean(description), _LONGEST_DESCRIPTION),
        file,
        platforms=dialects.platforms_in(front),
        variables=dialects.variables_in(front),
        required_tools=dialects.tools_in(front, "requires"),
        replaced_by_tools=dialects.tools_in(front, "fallback_for"),
    )


@functools.lru_cache(maxsize=4096)
def _read(files: GuardedFiles, file: str, _version: tuple[int, int]) -> Skill | None:
    """The skill, or None if it is broken. Each version of a file is cached, so its warning is logged only once."""
    try:
        return described(files.read(Path(file)), Path(file))
    except (ConfigError, ToolError) as error:
        log.warning("A skill is skipped. %s", error)
        return None


def skill_files(folder: str, depth: int = 0) -> Iterator[str]:
    found = sorted(entries(folder), key=lambda entry: entry.name)
    own = [entry.path for entry in found if entry.name.lower() == FILE.lower() and entry.is_file()]
    if depth and own:
        yield own[0]
    elif depth < _DEEPEST:
        for entry in found:
            if not entry.name.startswith(".") and entry.is_dir():
                yield from skill_files(entry.path, depth + 1)


class Skills:
    """The skills that one space has: the plugins', the home's and its own. The owner's own are the home's."""

    def __init__(self, engine: Engine, space: Space) -> None:
        home = engine.home.path
        self.folder, self.files = space.folder(home) / "skills", guarded_files_of(home, space)
        self._folders = {home / "skills": guarded_files_of(home, Space()), self.folder: self.files}
        self._of_plugins, self._is_confined = engine.builder.skills, space.is_confined
        self._disabled = {name.lower() for name in SKILLS.of(engine.home.settings).disabled}

    def usable(self) -> dict[str, Skill]:
        return {name: skill for name, skill in self.all().items() if skill.runs_here and not self.is_disabled(skill)}

    def is_disabled(self, skill: Skill) -> bool:
        return not self._disabled.isdisjoint((skill.name.lower(), skill.file.parent.name.lower()))

    def all(self) -> dict[str, Skill]:
        found = {name: Skill(name, description, file) for name, (file, description) in self._of_plugins.items()}
        for folder, files in self._folders.items():
            for path in skill_files(str(folder)):
                status = os.stat(path)  # noqa: PTH116 - this runs for each new session
                if skill := _read(files, path, (status.st_mtime_ns, status.st_size)):
                    name = skill.name
                    if name in found:  # a skill whose name is taken is known by its path
                        name = os.path.relpath(skill.file.parent, folder)
                        name = f"own/{name}" if name in found else name
                    found[name] = replace(skill, name=name)
        return found

    def folder_to_change(self, skill: Skill) -> Path:
        """The folder of skills that holds this one. Raises ToolError if the space may only read it."""
        folder = next((one for one in self._folders if skill.file.is_relative_to(one)), self.folder)
        if folder != self.folder and self._is_confined:
            raise ToolError(f"{skill.name} is shared, and only an admin can change it. Save yours under another name.")
        return folder

    def find(self, name: str) -> Skill:
        """Like `named`, and raises InvalidInputError for a skill that is disabled or is for another system."""
        skill = self.named(name)
        if self.is_disabled(skill):
            raise InvalidInputError(f"The skill {skill.name} is disabled, under [skills] in config.toml.")
        if not skill.runs_here:
            systems = " and ".join(skill.platforms)
            raise InvalidInputError(f"The skill {skill.name} is only for {systems}, and this system is {PLATFORM}.")
        return skill

    def named(self, name: str) -> Skill:
        """Find a skill by its name, with or without a `PLUGIN:` prefix, or by the end of its folder's path."""
        skills, path = self.all(), name.strip().rpartition(":")[2].lower()
        if name in skills:
            return skills[name]
        folders = {one: str(one.file.parent).lower() for one in skills.values()}
        fitting = [one for one, folder in folders.items() if path == one.name.lower() or folder.endswith(f"/{path}")]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            choices = ", ".join(one.name for one in fitting)
            raise InvalidInputError(f'"{one_line(name, 80)}" may be any of {choices}. Name one.')
        advice = did_you_mean(name, skills) or f"Skills are folders in {self.folder}."
        raise InvalidInputError(f'There is no skill named "{one_line(name, 80)}". {advice}')

    def read(self, skill: Skill, file: Path) -> str:
        """Read one of a skill's files. A plugin's files need no guard, as the agent cannot plant links among them."""
        if skill.name in self._of_plugins:
            return clean(read_text(file))
        return next(files for folder, files in self._folders.items() if skill.file.is_relative_to(folder)).read(file)

    def listing(self) -> str:
        """The skills' part of the system prompt. With many skills, descriptions are shortened and then left out."""
        skills = self.usable().values()
        for length in (300, 120, 60):
            lines = [f"- {skill.name}: {one_line(skill.description, length)}" for skill in skills]
            if sum(map(len, lines)) + len(lines) <= _LONGEST_LISTING:
                return "\n".join([_HEADING, *lines]) if lines else ""
        names = one_line(", ".join(skill.name for skill in skills), _LONGEST_LISTING)
        return f"{_HEADING} {names}\nWithout a name, skill_view describes them all."

    def preloaded(self, name: str) -> str:
        try:
            skill = self.find(name)
            body = self.read(skill, skill.file)
            return f'Follow the skill "{skill.name}", whose files are in {skill.file.parent}:\n\n{body}'
        except (TurnkeeperError, ToolError) as error:
            return f"The skill {name} could not be loaded. Say so in your reply. {error}"
