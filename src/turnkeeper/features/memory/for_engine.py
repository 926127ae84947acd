"""What this adds to every engine."""

from turnkeeper.features.memory.memory import Memory
from turnkeeper.features.memory.search import session_search
from turnkeeper.features.skills.skills import Skills
from turnkeeper.features.skills.tools import skill_tools
from turnkeeper.runtime.engine import Engine


def install(engine: Engine) -> None:
    skills, assembly = Skills(engine), engine.assembly
    memory = Memory(engine.home.path, skills.shelf, engine.vault.scanner)
    assembly.tools |= {tool.name: tool for tool in (memory.tool(), session_search(engine.store), *skill_tools(skills))}
    assembly.recollections += [memory.recall, lambda kit: skills.listing() if "skill_view" in kit.tools else ""]
