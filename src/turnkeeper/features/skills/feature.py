"""Adds the skill tools, the list of skills in the prompt, `/NAME`, and the variables of skills' commands."""

import functools
from collections.abc import Awaitable, Iterable
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature
from turnkeeper.core.entries import TurnOptions
from turnkeeper.features.skills.settings import SKILLS
from turnkeeper.features.skills.tools import skill_tools
from turnkeeper.runtime.agent_builder import ResolvedAgent
from turnkeeper.runtime.engine import Engine
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.protocol import Tool

if TYPE_CHECKING:
    from turnkeeper.features.skills.variables import Variables


class SkillsFeature(Feature):
    settings = (SKILLS,)
    commands = (Command("skills", f"{__package__}.command", "List, install and remove skills."),)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        return skill_tools(engine)

    def install(self, engine: Engine) -> None:
        variables = functools.cache(functools.partial(_variables, engine))
        engine.builder.prompt_sections.append(functools.partial(_listing, engine))
        engine.builder.sandbox.variables_for = lambda *command: variables().for_command(*command)
        engine.commands.skills = functools.partial(_callable_skills, engine)
        engine.commands.with_skill = functools.partial(_with_skill, engine)


def _listing(engine: Engine, agent: ResolvedAgent) -> str | Awaitable[str]:
    folders = {engine.home.path, agent.space.folder(engine.home.path)}
    if "skill_view" not in agent.tools or not (
        engine.builder.skills or any((one / "skills").exists() for one in folders)
    ):
        return ""
    from turnkeeper.features.skills.listing import for_the_prompt
    from turnkeeper.features.skills.skills import Skills

    return in_thread(for_the_prompt, Skills(engine, agent.space), agent)


def _variables(engine: Engine) -> "Variables":
    from turnkeeper.features.skills.variables import Variables

    return Variables(engine)


def _callable_skills(engine: Engine, options: TurnOptions) -> dict[str, str]:
    from turnkeeper.features.skills.calling import callable_skills

    return callable_skills(engine, options)


def _with_skill(engine: Engine, options: TurnOptions, text: str, context: str) -> str:
    if not (context or text.startswith("/")):
        return context
    from turnkeeper.features.skills.calling import with_skill

    return with_skill(engine, options, text, context)


FEATURE = SkillsFeature()
