"""Adds the `kanban_*` tools, `turnkeeper board`, `/v1/tasks`, the dispatcher of tasks, and triage."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from turnkeeper.app.feature import Command, Feature
from turnkeeper.features.board.settings import BOARD
from turnkeeper.features.board.tools import Kanban
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.observers import Observer
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.tools.protocol import Tool

if TYPE_CHECKING:
    from turnkeeper.gateway.gateway import Gateway
    from turnkeeper.gateway.supervisor import Work


class BoardFeature(Feature):
    settings = (BOARD,)
    commands = (Command("board", f"{__package__}.command", "Add, list and unblock tasks."),)

    def tools(self, engine: Engine) -> Iterable[Tool]:
        return Kanban(engine).tools()

    def install(self, engine: Engine) -> None:
        if BOARD.of(engine.home.settings).triage:
            from turnkeeper.features.board.triage import Triage

            engine.observers.add(Observer(name="board triage", reader=lambda: Triage(engine)))

    def rows(self) -> FeatureRows:
        from turnkeeper.features.board.rows import TaskRows

        return TaskRows()

    def routes(self, gateway: "Gateway") -> Iterable[object]:
        from turnkeeper.features.board.routes import TaskRoutes

        return [TaskRoutes(gateway)]

    def leader_tasks(self, gateway: "Gateway") -> Mapping[str, "Work"]:
        from turnkeeper.features.board.dispatcher import TaskDispatcher

        return {"board": TaskDispatcher(gateway).run}


FEATURE = BoardFeature()
