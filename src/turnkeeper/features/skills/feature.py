"""Adds the skill tools, the list of skills in the prompt, `/NAME`, and the variables of skills' commands."""

import functools
from collections.abc import Awaitable, Iterable

from turnkeeper.app.feature import Command, Feature
from turnkeeper.features.skills import calling
from turnkeeper.features.skills.listing import for_the_prompt
from turnkeeper.features.skills.settings import SKILLS
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.tools import skill_tools
from turnkeeper.features.skills.variables import Variables
from turnkeeper.runtime.agent_builder import ResolvedAgent
from turnkeeper.runtime.engine import Engine
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.protocol import Tool


class SkillsFeature(Feature):
    settings = (SKILLS,)
    commands = (Command("skills", f"{__package__}.command", "List, install and remove skills."),)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        return skill_tools(engine)

    def install(self, engine: Engine) -> None:
        def listing(agent: ResolvedAgent) -> str | Awaitable[str]:
            skills = Skills(engine, agent.space)
            has_any = "skill_view" in agent.tools and skills.may_have_any
            return in_thread(for_the_prompt, skills, agent) if has_any else ""

        engine.builder.prompt_sections.append(listing)
        engine.builder.sandbox.variables_for = Variables(engine).for_command
        engine.commands.skills = functools.partial(calling.callable_skills, engine)
        engine.commands.with_skill = functools.partial(calling.with_skill, engine)


FEATURE = SkillsFeature()
