"""Adds the skill tools, and the list of skills to the prompt."""

from collections.abc import Iterable

from turnkeeper.app.feature import Feature
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.tools import skill_tools
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.protocol import Tool


class SkillsFeature(Feature):
    def tools(self, engine: Engine) -> Iterable[Tool]:
        return skill_tools(Skills(engine))

    def install(self, engine: Engine) -> None:
        skills = Skills(engine)
        engine.builder.prompt_sections.append(lambda agent: skills.listing() if "skill_view" in agent.tools else "")


FEATURE = SkillsFeature()
