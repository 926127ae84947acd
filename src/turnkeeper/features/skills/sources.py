"""Finds the skills in a folder that somebody else wrote, and copies one out of it."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.config.files import read_text
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.core.text import clean, one_line
from turnkeeper.features.skills.skill import FILE, Skill
from turnkeeper.features.skills.skills import described
from turnkeeper.sandbox.paths import entries

_NOT_A_SKILLS = {".git", ".venv", "node_modules", "__pycache__", ".DS_Store"}
_DEEPEST, _MOST_FOLDERS = 6, 50_000
_MOST_FILES, _MOST_BYTES, _MOST_TEXT = 5000, 50_000_000, 1_000_000  # of one skill


def is_an_env_file(name: str) -> bool:
    """Whether it is `.env` or a variant such as `.env.local`, `.envrc` or `prod.env`, and not a template for one."""
    is_a_template = re.search(r"(?:^|[._-])(?:example|sample|template|dist)$|^(?:example|sample|template)\.env$", name)
    return bool(re.fullmatch(r"\.env(rc)?([._-].+)?|.+\.env", name)) and not is_a_template


def may_hold_secrets(relative: Path) -> bool:
    """A remote's URL in `.git` may hold a token."""
    return any(part.lower() == ".git" or is_an_env_file(part.lower()) for part in relative.parts)


def is_a_private_hard_link(path: Path) -> bool:
    """Whether the file has another name somewhere, and a mode like a key's. Package managers link public files."""
    return path.is_file() and (status := path.stat()).st_nlink > 1 and not status.st_mode & stat.S_IROTH


class Source:
    """No link is followed out of `root`. `notes` says what was left out."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.notes: list[str] = []

    def skills(self, path: str) -> list[Skill]:
        """The skills under `path`, nearest first, and those in hidden folders last. A broken one has its `problem`."""
        start = self.root / path.strip("/")
        start = start.parent if start.name.lower() == FILE.lower() else start
        if not (self._is_inside(start) and start.is_dir()):
            raise InvalidInputError(f"The source has no folder {one_line(path)}.")
        files = sorted(self._skill_files(start), key=lambda file: "/." in f"/{file.relative_to(start)}")
        return list(map(self._described, files))

    def _skill_files(self, start: Path) -> Iterator[Path]:
        level, seen = [start], set[str]()
        for _ in range(_DEEPEST + 1):
            folders, level = level, []
            for folder in folders:
                if (real := os.path.realpath(folder)) in seen:
                    continue
                seen.add(real)
                if len(seen) > _MOST_FOLDERS:
                    raise InvalidInputError(f"The source has over {_MOST_FOLDERS:,} folders. Name the skill's own.")
                paths = sorted(Path(entry.path) for entry in entries(str(folder)) if entry.name not in _NOT_A_SKILLS)
                if own := next((path for path in paths if path.name.lower() == FILE.lower()), None):
                    yield own
                else:
                    level += (path for path in paths if self._is_inside(path) and path.is_dir())

    def _described(self, file: Path) -> Skill:
        shown = file.relative_to(self.root.parent)
        try:
            if not (self._is_inside(file) and file.is_file() and file.stat().st_size <= _MOST_TEXT):
                raise ConfigError(f"{shown}: it is not a text file of up to 1 MB inside the source.")
            return described(clean(read_text(file)), file)
        except ConfigError as error:
            return Skill(one_line(file.parent.name, 100), "", file, problem=str(error).replace(str(file), str(shown)))

    def _is_inside(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return real.is_relative_to(self.root) and not may_hold_secrets(real.relative_to(self.root))

    def files(self, skill: Skill) -> dict[Path, int]:
        """A skill's files with their sizes. Raises InvalidInputError if they are too many or too large."""
        found, total = {}, 0
        for seen, path in enumerate(self._walk(skill, skill.folder, ()), 1):
            if path.is_file():
                found[path] = path.stat().st_size
                total += found[path]
            if seen > _MOST_FILES or total > _MOST_BYTES:
                limits = f"{_MOST_FILES:,} files or {_MOST_BYTES // 10**6} MB"
                raise InvalidInputError(f"The skill {skill.name} has more than {limits}, so nothing was installed.")
        return found

    def _walk(self, skill: Skill, folder: Path, above: tuple[str, ...]) -> Iterator[Path]:
        above = (*above, os.path.realpath(folder))
        for path in sorted(path for path in folder.iterdir() if path.name not in _NOT_A_SKILLS):
            if why := self._why_left_out(skill, path, above):
                self.notes.append(f"Left out {one_line(str(path.relative_to(self.root)))}: {why}.")
                continue
            yield path
            if path.is_dir():
                yield from self._walk(skill, path, above)

    def _why_left_out(self, skill: Skill, path: Path, above: tuple[str, ...]) -> str:
        if is_an_env_file(path.name):
            return "it may hold secrets, and every user's commands can read a skill"
        if path.name.lower() == FILE.lower() and path.parent == skill.folder and path != skill.file:
            return f"it could be loaded in place of {skill.file.name}"
        if not self._is_inside(path):
            return "it is a link that leads out of the source"
        if path != skill.file and is_a_private_hard_link(path):
            return "it is a hard link to a private file"
        if any(Path(one).is_relative_to(os.path.realpath(path)) for one in above):
            return "it is a link to a folder that holds it"
        if len(above) > 32:
            return "it is nested too deeply"
        return "" if path.is_file() or path.is_dir() else "it is not a file"


def copy(files: list[Path], folder: Path, target: Path) -> None:
    """A link becomes a copy of its file. Of a file's mode, only whether it is executable is kept."""
    for file in files:
        (copied := target / file.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copied)
        copied.chmod(0o755 if file.stat().st_mode & 0o111 else 0o644)
