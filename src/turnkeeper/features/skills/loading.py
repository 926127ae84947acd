"""A skill as the model gets it: from `skill_view`, at the start of a job, or with a message that calls it."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.text import size
from turnkeeper.features.skills.placeholders import filled
from turnkeeper.features.skills.skill import Skill
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.variables import Variables
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.paging import page_of, start_of
from turnkeeper.tools.protocol import ToolError

_MOST_FILES_LISTED = 50
_NOT_LISTED = ("__pycache__", "node_modules")
_LEAST_ROOM = 2000


def is_markdown(file: Path) -> bool:
    """Only instructions have their placeholders filled in. A script is shown as it will run."""
    return file.suffix.lower() == ".md"


def text_of(skills: Skills, skill: Skill, file: Path) -> str:
    text = skills.read(skill, file)
    return filled(text, skill, skills).text if file == skill.file or is_markdown(file) else text


def first_page(skills: Skills, skill: Skill, room: int | None, if_cut: str = "") -> str:
    """The skill with notes on its files and variables. If it is cut, the notes come first, or they might be missed."""
    text, notes = text_of(skills, skill, skill.file), "\n".join([*_variables(skills, skill), *_files(skill)])
    notes = f"[{skill.warning}]\n{notes}".rstrip() if skill.warning else notes
    whole = f"{text.rstrip()}\n\n{notes}" if notes else text
    if room is None or size(whole) <= room:
        return whole
    if size(notes) > room // 2:
        notes = start_of(notes, room // 2) + "…]"
    notes += "\n\n" if notes else ""
    return notes + page_of(text, 0, room - size(notes)) + if_cut


def can_load_skills(engine: Engine, options: TurnOptions) -> bool:
    """Whether the agent has `skill_view`. A remote agent has its own tools and skills."""
    names = options.tools if options.tools is not None else engine.builder.profile(options).tools
    return (names is None or "skill_view" in names) and not engine.builder.endpoint(options, 0).is_remote_agent


def unasked(skills: Skills, skill: Skill, options: TurnOptions) -> str:
    """Up to a quarter of the window, at four bytes a token. An agent that could not read on gets all of it."""
    engine = skills.engine
    room = max(engine.builder.endpoint(options, 0).context_window, _LEAST_ROOM)
    read_on = f'\n[Read the rest before you begin: call skill_view with name="{skill.name}" and that offset.]'
    page = first_page(skills, skill, room if can_load_skills(engine, options) else None, read_on)
    return engine.vault.scanner.mask_configured(page)


def preloaded(engine: Engine, options: TurnOptions, name: str) -> str:
    """The instructions by which a job begins with a skill."""
    try:
        skills = Skills(engine, engine.home.users.space(options))
        skill = skills.find(name)
        return f'Follow the skill "{skill.name}":\n\n{unasked(skills, skill, options)}'
    except (TurnkeeperError, ToolError) as error:
        return f"The skill {name} could not be loaded. Say so in your reply. {error}"


def preloaded_in(instructions: str) -> set[str]:
    """The names of the skills that `preloaded` has put into these instructions."""
    return set(re.findall(r'(?m)^Follow the skill "(.*)":$', instructions))


def _files(skill: Skill) -> Iterator[str]:
    if names := list(itertools.islice(_other_files(skill), _MOST_FILES_LISTED + 1)):
        listed = ", ".join(names[:_MOST_FILES_LISTED]) + (" and more" if names[_MOST_FILES_LISTED:] else "")
        yield (
            f"[Its folder is {skill.folder}, which commands can read but not change. Its relative paths start there, "
            f"so run a script by its whole path. Its other files: {listed}]"
        )


def _other_files(skill: Skill) -> Iterator[str]:
    """Scripts come first, so that a long list of templates cannot push them out."""
    for root, folders, files in os.walk(skill.folder):
        kept = (name for name in folders if not name.startswith(".") and name not in _NOT_LISTED)
        folders[:] = sorted(kept, key=lambda name: (name != "scripts", name))
        paths = (Path(root, name) for name in sorted(files) if not name.startswith("."))
        yield from (str(path.relative_to(skill.folder)) for path in paths if path != skill.file)


def _variables(skills: Skills, skill: Skill) -> Iterator[str]:
    variables = Variables(skills.engine)
    states = {one: variables.state(one, skill, skills) for one in skill.variables}
    if given := [one.name for one, state in states.items() if state == "set"]:
        yield (
            f"[Set for this skill: {', '.join(given)}. A command gets a variable if it names the variable or the "
            f'skill\'s folder. For a program that reads one itself, write {given[0]}="${given[0]}" PROGRAM. '
            "Do not look for them in a .env file, which commands cannot read.]"
        )
        if not skill.file.resolve().is_relative_to(skills.engine.home.path.resolve()):
            yield "[The skill is outside the home. It gets no variables while its folder is one that you can write to.]"
    for one, state in states.items():
        if state != "set":
            kind, hint = "optional" if one.is_optional else "required", f" ({one.hint})" if one.hint else ""
            asking = "" if one.is_optional else " Tell the user so, and do not ask for its value in the chat."
            yield f"[The {kind} variable {one.name}{hint} is {variables.advice(state)}.{asking}]"
