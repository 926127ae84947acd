"""What this adds to every engine."""

from turnkeeper.features.board.tools import Kanban
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.observers import Observer


def install(engine: Engine) -> None:
    engine.builder.tools |= {tool.name: tool for tool in Kanban(engine).tools()}
    if engine.home.settings.board.triage:
        from turnkeeper.features.board.triage import Triage

        engine.observers.add(Observer(name="board triage", reader=lambda: Triage(engine)))
