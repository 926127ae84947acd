"""Adds the skill tools, and the list of skills to the prompt."""

from collections.abc import Iterable

from turnkeeper.app.feature import Feature
from turnkeeper.features.skills.settings import SKILLS
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.tools import skill_tools
from turnkeeper.runtime.agent_builder import ResolvedAgent
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.protocol import Tool


class SkillsFeature(Feature):
    settings = (SKILLS,)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        return skill_tools(engine)

    def install(self, engine: Engine) -> None:
        def listing(agent: ResolvedAgent) -> str:
            return Skills(engine, agent.space).listing() if "skill_view" in agent.tools else ""

        engine.builder.prompt_sections.append(listing)


FEATURE = SkillsFeature()
