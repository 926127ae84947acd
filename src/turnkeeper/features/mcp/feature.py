"""Adds the tools of each `[mcp.NAME]` server."""

from turnkeeper.app.feature import Feature
from turnkeeper.features.mcp.settings import MCP
from turnkeeper.runtime.engine import Engine


class McpFeature(Feature):
    settings = (MCP,)

    def install(self, engine: Engine) -> None:
        if MCP.of(engine.home.settings):
            from turnkeeper.features.mcp.toolbox import McpToolbox

            engine.builder.toolboxes.append(McpToolbox(engine.home, engine.vault.scanner))


FEATURE = McpFeature()
