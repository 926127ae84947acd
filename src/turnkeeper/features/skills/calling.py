"""`/NAME words`: a message that brings a skill's text along, in its context."""

import re

from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.features.skills.loading import can_load_skills, unasked
from turnkeeper.features.skills.skill import Skill
from turnkeeper.features.skills.skills import Skills
from turnkeeper.runtime.commands import skill_named
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.protocol import ToolError

_CALL = re.compile(r"/(\w[\w.-]{0,99})(?!\S)")
_OPENING = "[The user calls the skill /{name}. Follow it. The words after its name are its arguments ($ARGUMENTS).]"
_CLOSING = "[End of the skill /{name}. The user's message follows.]"
_CLOSED = re.compile(r"(\S+)".join(map(re.escape, _CLOSING.split("{name}"))))


def callable_skills(engine: Engine, options: TurnOptions) -> dict[str, str]:
    """The descriptions of the skills that a message can call, by the names of their commands."""
    if not can_load_skills(engine, options):
        return {}
    commands = _by_command(Skills(engine, engine.home.users.space(options)))
    taken = engine.commands.added
    return {name: skill.description for name, skill in commands.items() if skill.is_usable and name not in taken}


def with_skill(engine: Engine, options: TurnOptions, text: str, context: str) -> str:
    """Add the skill that `text` calls to `context`. A message that is sent again gets the skill as it is now."""
    context, earlier = _without_a_skill(context)
    name = found[1] if (found := _CALL.match(text)) else earlier
    if not (name and can_load_skills(engine, options)):
        return context
    commands = _by_command(skills := Skills(engine, engine.home.users.space(options)))
    if not (name := skill_named(name, commands)):
        return context
    if obstacle := commands[name].obstacle:
        raise InvalidInputError(obstacle)
    try:
        body = unasked(skills, commands[name], options)
    except ToolError as error:
        raise InvalidInputError(str(error)) from None
    return "\n".join(filter(None, (context, _OPENING.format(name=name), body.rstrip(), _CLOSING.format(name=name))))


def _by_command(skills: Skills) -> dict[str, Skill]:
    """A name such as "Tax Forms" or "gcp/ship" is called with dashes. A skill whose name needs none comes first."""
    found: dict[str, Skill] = {}
    for skill in sorted(skills.all.values(), key=lambda one: not (one.is_usable and _command_of(one) == one.name)):
        found.setdefault(_command_of(skill), skill)
    return dict(sorted(found.items()))


def _command_of(skill: Skill) -> str:
    return re.sub(r"[^\w.-]+", "-", skill.name.lower()).strip("-.")


def _without_a_skill(context: str) -> tuple[str, str]:
    """The context as it was before a skill was added, and that skill's name."""
    if closed := _CLOSED.fullmatch(context.rpartition("\n")[2]):
        before, opening, _ = f"\n{context}".partition(f"\n{_OPENING.format(name=closed[1])}\n")
        if opening:
            return before.removeprefix("\n"), closed[1]
    return context, ""
