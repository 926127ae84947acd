"""Adds the `memory` and `session_search` tools, and the memory files to the prompt."""

from collections.abc import Iterable

from turnkeeper.app.feature import Feature
from turnkeeper.features.memory.memory import Memory
from turnkeeper.features.memory.search import session_search
from turnkeeper.runtime.engine import Engine
from turnkeeper.tools.files.guarded_files import guarded_files_of
from turnkeeper.tools.protocol import Tool


class MemoryFeature(Feature):
    def tools(self, engine: Engine) -> Iterable[Tool]:
        return _memory(engine).tool(), session_search(engine)

    def install(self, engine: Engine) -> None:
        engine.builder.prompt_sections.append(_memory(engine).recall)


def _memory(engine: Engine) -> Memory:
    return Memory(engine.home.path, guarded_files_of(engine.home.path), engine.vault.scanner)


FEATURE = MemoryFeature()
