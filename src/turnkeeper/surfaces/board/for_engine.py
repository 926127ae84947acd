"""What this adds to every engine."""

from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.observers import Observer
from turnkeeper.surfaces.board.tools import Kanban


def install(engine: Engine) -> None:
    engine.assembly.tools |= {tool.name: tool for tool in Kanban(engine).tools()}
    if engine.home.settings.board.triage:
        from turnkeeper.surfaces.board.triage import Triage

        engine.observers.add(Observer(name="board triage", reader=lambda: Triage(engine)))
