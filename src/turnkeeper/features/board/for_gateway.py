"""What this adds to a gateway."""

from turnkeeper.features.board.board import Board
from turnkeeper.features.board.dispatcher import TaskDispatcher
from turnkeeper.features.board.routes import TaskRoutes
from turnkeeper.gateway.gateway import Gateway


def install(gateway: Gateway) -> None:
    gateway.api.add(TaskRoutes(Board(gateway.engine)))
    gateway.leader_tasks["board"] = TaskDispatcher(gateway).run
