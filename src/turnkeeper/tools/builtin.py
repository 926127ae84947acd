"""The tools that every agent can have."""

from collections.abc import Mapping
from pathlib import Path

from turnkeeper.config.settings import ToolSettings
from turnkeeper.tools.clarify import clarify
from turnkeeper.tools.files.read import read_file
from turnkeeper.tools.files.search import search_files
from turnkeeper.tools.files.write import patch, write_file
from turnkeeper.tools.home import GuardedHome
from turnkeeper.tools.protocol import Tool
from turnkeeper.tools.shell.background import Background
from turnkeeper.tools.shell.sandbox import Sandbox
from turnkeeper.tools.shell.terminal import Terminal


class Builtins:
    """`environment` is all that commands get. Raises ConfigError if a sandbox is required and none works."""

    def __init__(self, settings: ToolSettings, *, home: Path, environment: Mapping[str, str]) -> None:
        private, seconds = GuardedHome(home), settings.timeout_seconds
        self._sandbox = Sandbox(settings, private, environment)
        self._background = Background(seconds)
        tools = (
            read_file(private, seconds),
            write_file(private, seconds),
            patch(private, seconds),
            search_files(private, seconds, environment),
            Terminal(self._sandbox, self._background, environment, seconds).tool(),
            self._background.tool(),
            clarify(),
        )
        self.tools: dict[str, Tool] = {tool.name: tool for tool in tools}

    @property
    def warning(self) -> str | None:
        """Set when commands will run without the sandbox that was wanted. The first use tries one, and blocks."""
        problem = self._sandbox.problem
        return problem and f"Commands run without a sandbox, because {problem}."

    async def close(self) -> None:
        """Kill the background commands."""
        await self._background.close()
