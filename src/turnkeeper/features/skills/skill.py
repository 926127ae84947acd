"""What is known of a skill before its body is loaded."""

import sys
from pathlib import Path

from msgspec import Struct

PLATFORM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
FILE = "SKILL.md"
NAME = r"[A-Za-z0-9][\w.-]{0,63}"  # of a folder that we make for a skill or a category


class Variable(Struct, frozen=True):
    """An environment variable that a skill declares for its commands."""

    name: str
    hint: str = ""  # what it is, and where to get it
    is_optional: bool = False
    is_secret: bool = False  # the skill says so; others are judged by their names and values
    is_only_from_the_file: bool = False  # the skill would read it from `.env`, so the process's own is not for it


class Skill(Struct, frozen=True):
    name: str
    description: str
    file: Path
    platforms: tuple[str, ...] = ()  # "linux", "macos" or "windows"; empty for all of them
    variables: tuple[Variable, ...] = ()
    required_tools: tuple[str, ...] = ()  # the prompt lists it only for an agent that has all of these
    replaced_by_tools: tuple[str, ...] = ()  # and none of these
    is_only_for_people: bool = False  # no list for the model has it, and people call it by its name
    is_disabled: bool = False
    problem: str = ""  # why its file cannot be read
    warning: str = ""  # why a field of its front matter is ignored

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def runs_here(self) -> bool:
        return not self.platforms or any(map(PLATFORM.startswith, self.platforms))

    @property
    def is_usable(self) -> bool:
        return not (self.is_disabled or self.problem) and self.runs_here

    def variables_beyond(self, old: "Skill | None") -> tuple[str, ...]:
        """The variables that commands would gain if this skill replaced `old`. A person has to agree to those."""
        had = {one.name: one for one in old.variables} if old and old.is_usable else {}
        return tuple(
            one.name
            for one in self.variables
            if one.name not in had or had[one.name].is_only_from_the_file > one.is_only_from_the_file
        )

    @property
    def obstacle(self) -> str:
        """Why it is not usable, as a sentence. Empty if it is."""
        if self.is_disabled:
            return f"The skill {self.name} is disabled, under [skills] in config.toml."
        if self.problem:
            return f"The skill {self.name} is broken. {self.problem}"
        if not self.runs_here:
            return f"The skill {self.name} is only for {' and '.join(self.platforms)}, and this system is {PLATFORM}."
        return ""
