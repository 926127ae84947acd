"""What is known of a skill before its body is loaded."""

import sys
from pathlib import Path

from msgspec import Struct

PLATFORM = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)


class Variable(Struct, frozen=True):
    """An environment variable that a skill declares for its commands."""

    name: str
    hint: str = ""  # what it is, and where to get it
    is_optional: bool = False


class Skill(Struct, frozen=True):
    name: str
    description: str
    file: Path
    platforms: tuple[str, ...] = ()  # "linux", "macos" or "windows"; empty for all of them
    variables: tuple[Variable, ...] = ()
    required_tools: tuple[str, ...] = ()  # the prompt lists it only for an agent that has all of these
    replaced_by_tools: tuple[str, ...] = ()  # and none of these

    @property
    def runs_here(self) -> bool:
        return not self.platforms or any(map(PLATFORM.startswith, self.platforms))
