"""What this adds to every engine."""

from turnkeeper.runtime.engine import Engine


def install(engine: Engine) -> None:
    if engine.home.settings.mcp:
        from turnkeeper.features.mcp.toolbox import McpToolbox

        engine.builder.toolboxes.append(McpToolbox(engine.home, engine.vault.scanner))
