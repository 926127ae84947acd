"""The `turnkeeper skills` commands. Each command's docstring is its help text."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import typer
from msgspec import Struct

from turnkeeper.app.wiring import load_home, new_engine
from turnkeeper.commandline import flags, output
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.features.skills import installing
from turnkeeper.features.skills.skill import Skill
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.variables import State, Variables

command = typer.Typer()
Readiness = Literal["ready", "disabled", "broken", "other platform", "missing variables"]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


class Listed(Struct, frozen=True):
    name: str
    state: Readiness
    detail: str  # why it is not ready, or what is ignored of it
    description: str
    folder: str
    platforms: tuple[str, ...]
    variables: dict[str, State]


@command.command("list")
def list_skills(user: flags.User = None, as_json: flags.Json = False) -> None:
    """List the skills, and say why one is not ready."""
    with _skills_of(user) as skills:
        listed = _listed(skills, sorted(skills.all.values(), key=lambda skill: skill.name))
        if not (listed or as_json):
            output.note(f"There are none. Add one with `turnkeeper skills install`, or write one in {skills.folder}.")
            return
        rows = [(one.name, one.state, one.detail or one_line(one.description, 100)) for one in listed]
        output.say_either(listed, output.table([("NAME", "STATE", "ABOUT"), *rows]), as_json)


@command.command()
def install(
    source: Annotated[str, typer.Argument(help="A folder or a git URL, with one skill or many.")],
    skill: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeatable. Default: all.")] = None,
    path: Annotated[str, typer.Option(metavar="FOLDER", help="Look only in this folder of the source.")] = "",
    ref: Annotated[str, typer.Option("--ref", metavar="REF", help="A branch, a tag or a commit.")] = "",
    force: Annotated[bool, typer.Option("--force", help="Replace a skill of the same name.")] = False,
    yes: Yes = False,
    user: flags.User = None,
    as_json: flags.Json = False,
) -> None:
    """Copy skills into the home. It asks first if they want variables, and runs none of their code."""
    with _skills_of(user) as skills, installing.opened(source, ref, path) as (opened, within):
        placements = installing.placed(skills, opened, installing.chosen(opened, within, skill or ()), force=force)
        for note in opened.notes:
            output.note(note)
        if not skills.space.is_confined:
            _confirm_variables(placements, yes=yes)
        installing.install(skills, placements)
        targets, now = {one.target for one in placements}, Skills(skills.engine, skills.space)
        listed = _listed(now, [one for one in now.all.values() if one.folder in targets])
        lines = (f"Installed {one.name} in {one.folder}. {one.detail}".rstrip() for one in listed)
        output.say_either(listed, "\n".join(lines), as_json)


@command.command()
def remove(
    name: Annotated[str, typer.Argument(help="The skill's name.")],
    yes: Yes = False,
    user: flags.User = None,
    as_json: flags.Json = False,
) -> None:
    """Delete a skill with its files. On a terminal it asks first."""
    with _skills_of(user) as skills:
        skill = skills.named(name)
        if not skill.file.is_relative_to(skills.folder):
            advice = "To stop using it, list it in disabled under [skills]."
            raise InvalidInputError(f"{skill.name} is in {skill.folder}, and not among {skills.space.name}'s. {advice}")
        if not yes and sys.stdin.isatty():
            output.confirm(f"Delete {skill.folder} for good?")
        installing.remove(skills, skill)
        output.say_either({"name": skill.name, "folder": str(skill.folder)}, f"Removed {skill.name}.", as_json)


@contextlib.contextmanager
def _skills_of(user: str | None) -> Iterator[Skills]:
    """The engine is never started. It is made so that plugins add their skills."""
    home = load_home()
    space = home.users.space(TurnOptions(user=OWNER if user is None else home.users.known_as(user)))
    with output.results_only():
        yield Skills(new_engine(home), space)


def _confirm_variables(placements: Sequence[installing.Placement], *, yes: bool) -> None:
    """A skill's commands get the variables that it declares, so a new one takes the person's consent."""
    for one in placements:
        if one.skill.variables:
            output.note(f"{one.skill.name} asks for {', '.join(new.name for new in one.skill.variables)}.")
    if not yes and any(one.skill.variables_beyond(one.replaced) for one in placements):
        if not sys.stdin.isatty():
            raise InvalidInputError("Nothing was installed. To let commands use those variables, add --yes.")
        output.confirm("Install, and let the agent's commands use those variables?", "Nothing was installed.")


def _listed(skills: Skills, chosen: Sequence[Skill]) -> list[Listed]:
    variables = Variables(skills.engine)

    def listed(skill: Skill) -> Listed:
        states = {one.name: variables.state(one, skill, skills) for one in skill.variables}
        lacking = [one.name for one in skill.variables if states[one.name] != "set" and not one.is_optional]
        notes = (f"{name} is {variables.advice(states[name])}." for name in lacking)
        detail = skill.obstacle or " ".join([*notes, skill.warning]).strip()
        state = _state(skill, is_lacking=bool(lacking))
        return Listed(skill.name, state, detail, skill.description, str(skill.folder), skill.platforms, states)

    return list(map(listed, chosen))


def _state(skill: Skill, *, is_lacking: bool) -> Readiness:
    if skill.is_disabled:
        return "disabled"
    if skill.problem:
        return "broken"
    if not skill.runs_here:
        return "other platform"
    return "missing variables" if is_lacking else "ready"
