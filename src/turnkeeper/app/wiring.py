"""The engine with every feature that the home turns on. Each surface gets its engine here, so they all behave alike."""

from turnkeeper.config.home import Home
from turnkeeper.delivery import remote_stops
from turnkeeper.features.board import for_engine as board
from turnkeeper.features.channels import for_engine as chats
from turnkeeper.features.cron import for_engine as cron
from turnkeeper.features.mcp import for_engine as mcp
from turnkeeper.features.memory import for_engine as knowledge
from turnkeeper.features.plugins import for_engine as hooks
from turnkeeper.features.tracing import for_engine as tracing
from turnkeeper.features.web import for_engine as web
from turnkeeper.models.scripted import ScriptedModel
from turnkeeper.runtime.engine import Engine
from turnkeeper.system.clock import Clock

_OWN_FEATURES = (chats, knowledge, web, mcp, cron, board, tracing, remote_stops)


def new_engine(
    home: Home, *, model: ScriptedModel | None = None, clock: Clock | None = None, is_gateway: bool = False
) -> Engine:
    engine = Engine(home, model=model, clock=clock, is_gateway=is_gateway)
    for feature in (*_OWN_FEATURES, hooks):  # plugins come last, as they may replace a tool
        feature.install(engine)
    return engine


def own_tools(home: Home) -> list[str]:
    """The names of the tools that there are without plugins."""
    engine = Engine(home)
    for feature in _OWN_FEATURES:
        feature.install(engine)
    return list(engine.builder.tools)
