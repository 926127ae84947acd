"""The engine with every feature that the home turns on. Each surface gets its engine here, so they all behave alike."""

from turnkeeper.config.home import Home
from turnkeeper.extensions.hooks import for_engine as hooks
from turnkeeper.extensions.knowledge import for_engine as knowledge
from turnkeeper.extensions.mcp import for_engine as mcp
from turnkeeper.extensions.tracing import for_engine as tracing
from turnkeeper.extensions.web import for_engine as web
from turnkeeper.host.clock import Clock
from turnkeeper.models.scripted import ScriptedModel
from turnkeeper.runtime import remote_stops
from turnkeeper.runtime.engine import Engine
from turnkeeper.surfaces.board import for_engine as board
from turnkeeper.surfaces.chats import for_engine as chats
from turnkeeper.surfaces.cron import for_engine as cron

_OWN_FEATURES = (chats, knowledge, web, mcp, cron, board, tracing, remote_stops)


def new_engine(
    home: Home, *, model: ScriptedModel | None = None, clock: Clock | None = None, hosting: bool = False
) -> Engine:
    engine = Engine(home, model=model, clock=clock, hosting=hosting)
    for feature in (*_OWN_FEATURES, hooks):  # plugins come last, as they may replace a tool
        feature.install(engine)
    return engine


def own_tools(home: Home) -> list[str]:
    """The names of the tools that there are without plugins."""
    engine = Engine(home)
    for feature in _OWN_FEATURES:
        feature.install(engine)
    return list(engine.assembly.tools)
