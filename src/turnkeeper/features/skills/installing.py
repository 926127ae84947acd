"""Installs skills, all or none, and removes them."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from turnkeeper.core.errors import ConflictError, InvalidInputError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import one_line
from turnkeeper.features.skills import repositories
from turnkeeper.features.skills.skill import FILE, Skill
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.sources import Source, copy
from turnkeeper.system.files import expanded

_MOST_BYTES = 500_000_000  # of all the skills of one installation


class Placement(NamedTuple):
    skill: Skill  # in its source
    files: list[Path]
    target: Path
    replaced: Skill | None


@contextlib.contextmanager
def opened(source: str, ref: str, path: str) -> Iterator[tuple[Source, str]]:
    """A folder or a git URL as a source, with the part of it to look in."""
    if repositories.is_bare(folder := expanded(source)):
        source = folder.absolute().as_uri()
    if repositories.is_url(source):
        with tempfile.TemporaryDirectory() as scratch:
            fetched = repositories.fetch(source, ref, Path(scratch))
            yield Source(fetched.root), f"{fetched.path}/{path}".strip("/")
        return
    folder = folder.parent if folder.name.lower() == FILE.lower() else folder
    if not (source and os.path.isdir(folder)):  # noqa: PTH112 - it never raises
        advice = "Name a folder, or a git URL such as https://github.com/OWNER/REPOSITORY."
        raise InvalidInputError(f'There is no folder "{one_line(source)}". {advice}')
    if ref:
        raise InvalidInputError("--ref is for a git URL. For a repository on this machine, write file:///PATH.")
    yield Source(folder), path


def chosen(source: Source, path: str, names: Sequence[str]) -> list[Skill]:
    """The skills that are named, or else all. Of several, one that is broken or is a second copy is left out."""
    if not (found := source.skills(path)):
        raise InvalidInputError(f"The source holds no {FILE}, so it has no skill to install.")
    if names:
        found = list(dict.fromkeys(_named(found, name) for name in names))
    if broken := [skill for skill in found if skill.problem]:
        if names or len(broken) == len(found):
            raise InvalidInputError(broken[0].obstacle)
        source.notes += (f"Left out {skill.name}, which is broken. {skill.problem}" for skill in broken)
    kept: dict[str, Skill] = {}
    for skill in (skill for skill in found if not skill.problem):
        if kept.setdefault(_folder_name(skill).lower(), skill) is not skill:
            place = one_line(str(skill.folder.relative_to(source.root)))
            source.notes.append(f"Left out {place}: another skill of the source is named {skill.name} too.")
    return list(kept.values())


def _named(skills: list[Skill], name: str) -> Skill:
    for skill in sorted(skills, key=lambda skill: skill.name != name):
        if name.lower() in (skill.name.lower(), skill.folder.name.lower()):
            return skill
    names = [skill.name for skill in skills]
    advice = did_you_mean(name, names) or f"It has {one_line(', '.join(names), 500)}."
    raise InvalidInputError(f'The source has no skill named "{one_line(name, 80)}". {advice}')


def _folder_name(skill: Skill) -> str:
    """The name comes from the source, so it must not choose a path."""
    name = re.sub(r"[^\w.-]+", "-", skill.name).strip("-.")[:64]
    return name if name and name.lower() != FILE.lower() else "skill"


def placed(skills: Skills, source: Source, new: Sequence[Skill], *, force: bool) -> list[Placement]:
    """Where each skill will go. Raises ConflictError if one would replace another without `force`."""
    by_folder, total = {skill.folder: skill for skill in skills.all.values()}, 0
    placements: list[Placement] = []
    for skill in new:
        target = skills.folder / _folder_name(skill)
        if target not in by_folder and target.is_dir():  # A category has that name.
            target /= target.name
        old = skills.all.get(skill.name) or by_folder.get(target)
        if old and not old.file.is_relative_to(skills.folder):
            raise ConflictError(f"The name {skill.name} is taken by the skill in {old.folder}, which is not replaced.")
        if old and not force:
            raise ConflictError(f"{old.name} is installed already, in {old.folder}. To replace it, add --force.")
        if (not old and os.path.lexists(target)) or any(one.replaced == old for one in placements if old):
            raise ConflictError(f"The skill {skill.name} cannot be installed, because {target} is in its way.")
        files = source.files(skill)
        if (total := total + sum(files.values())) > _MOST_BYTES:
            raise InvalidInputError(f"The skills have more than {_MOST_BYTES // 10**6} MB. Choose some with --skill.")
        placements.append(Placement(skill, list(files), old.folder if old else target, old))
    return placements


def install(skills: Skills, placements: Sequence[Placement]) -> None:
    """Each skill is copied to a hidden folder and then renamed, so that a running turn never finds a part of one."""
    with skills.files.changing(skills.folder), _scratch(skills.folder) as scratch, contextlib.ExitStack() as undo:
        for number, one in enumerate(placements):
            copy(one.files, one.skill.folder, scratch / f"new-{number}")
        for number, one in enumerate(placements):
            if one.replaced:
                undo.callback(one.target.rename(scratch / f"old-{number}").rename, one.target)
            undo.callback((scratch / f"new-{number}").rename(one.target).rename, scratch / f"new-{number}")
        undo.pop_all()


def remove(skills: Skills, skill: Skill) -> None:
    """Of a skill that is a link, only the link is removed."""
    with skills.files.changing(skills.folder), _scratch(skills.folder) as scratch:
        skill.folder.rename(scratch / "old")


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".changing-", dir=folder) as scratch:
        yield Path(scratch)
