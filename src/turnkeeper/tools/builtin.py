"""The tools that every agent can have."""

from pathlib import Path

from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.clarify import clarify
from turnkeeper.tools.files.definitions import file_tools
from turnkeeper.tools.files.read import read_file
from turnkeeper.tools.protocol import Tool
from turnkeeper.tools.shell.background import Background
from turnkeeper.tools.shell.terminal import Terminal


class Builtins:
    """Raises ConfigError for a wrong entry in the settings' lists of commands."""

    def __init__(self, sandbox: Sandbox, scanner: Scanner | None = None) -> None:
        self._sandbox, scanner = sandbox, scanner or Scanner(())
        self._background = Background(sandbox.settings.timeout_seconds, Path(sandbox.home.path))
        terminal = Terminal(sandbox, self._background, scanner)
        self.script = terminal.script_tool()  # for jobs that have no model, and never offered to one
        tools = (
            read_file(sandbox, scanner),
            *file_tools(sandbox, scanner),
            terminal.tool(),
            self._background.tool(),
            clarify(),
        )
        self.tools: dict[str, Tool] = {tool.name: tool for tool in tools}

    async def close(self) -> None:
        """Kill the background commands."""
        await self._background.close()
        await self._sandbox.close()
