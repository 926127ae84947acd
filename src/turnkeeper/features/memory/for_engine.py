"""What this adds to every engine."""

from turnkeeper.features.memory.memory import Memory
from turnkeeper.features.memory.search import session_search
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.tools import skill_tools
from turnkeeper.runtime.engine import Engine


def install(engine: Engine) -> None:
    skills, builder = Skills(engine), engine.builder
    memory = Memory(engine.home.path, skills.files, engine.vault.scanner)
    builder.tools |= {tool.name: tool for tool in (memory.tool(), session_search(engine.store), *skill_tools(skills))}
    builder.prompt_sections += [memory.recall, lambda agent: skills.listing() if "skill_view" in agent.tools else ""]
