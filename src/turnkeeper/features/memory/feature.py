"""Adds the `memory` and `session_search` tools, and the memory files to the prompt."""

from collections.abc import Iterable

from turnkeeper.app.feature import Feature
from turnkeeper.features.memory.memory import Memory, memory_tool
from turnkeeper.features.memory.search import session_search
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.protocol import Tool


class MemoryFeature(Feature):
    def tools(self, engine: Engine) -> Iterable[Tool]:
        return memory_tool(engine.home.path, engine.vault.scanner), session_search(engine)

    def install(self, engine: Engine) -> None:
        home, scanner = engine.home.path, engine.vault.scanner
        engine.builder.prompt_sections.append(lambda agent: Memory(home, agent.space, scanner).recall(agent))


FEATURE = MemoryFeature()
