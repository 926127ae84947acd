"""`terminal`: runs one shell command. The modules that do so are imported on first use, to keep start-up fast."""

import time
from typing import TYPE_CHECKING

from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.output.ends import Ends
from turnkeeper.tools.protocol import Context, Need, Output, Prepared, Tool
from turnkeeper.tools.shell.background import Background
from turnkeeper.tools.shell.command import Command, check, report
from turnkeeper.tools.shell.command_lists import words_of
from turnkeeper.tools.shell.script import Script, run_script

if TYPE_CHECKING:
    from turnkeeper.tools.shell.execution import Execution

_DESCRIPTION = "Run a shell command. Each call is a new shell, and what it leaves running is killed."
_SANDBOXED = (
    " A sandbox lets it write only in the workspace and $TMPDIR, and hides the user's dotfiles and the network. "
    "hosts, paths and unsandboxed ask the user for more."
)
_PRUNE_EVERY = 3600  # seconds


class Terminal:
    """Raises ConfigError for a wrong entry in `allow` or `deny`."""

    def __init__(self, sandbox: Sandbox, background: Background, scanner: Scanner) -> None:
        self._scanner, self._prune_at = scanner, 0.0
        self._sandbox, self._background, self._settings = sandbox, background, sandbox.settings
        self._allowed, self._denied = words_of("allow", self._settings.allow), words_of("deny", self._settings.deny)

    def tool(self) -> Tool:
        return define("terminal", _DESCRIPTION + _SANDBOXED * (self._settings.sandbox != "off"), Command, self._prepare)

    def script_tool(self) -> Tool:
        return define("script", "Run a command that a person has written or approved.", Script, self._prepare_script)

    def _prepare_script(self, call: Script, context: Context) -> Prepared:
        """A person has already chosen the command, so only what reaches past the sandbox needs approval."""
        from turnkeeper.tools.shell.effects import effects_of
        from turnkeeper.tools.shell.execution import Execution

        check(call.command)
        execution = Execution(
            Command(call.command, self._settings.timeout_seconds), context, self._sandbox, self._scanner
        )
        return Prepared(
            lambda: run_script(execution, context.output_cap),
            tuple(need for need in execution.needs(self._allowed, self._denied) if need.widens),
            show=execution.shown,
            effects=effects_of(call.command),
        )

    def _prepare(self, call: Command, context: Context) -> Prepared:
        from turnkeeper.tools.shell.effects import effects_of
        from turnkeeper.tools.shell.execution import Execution

        check(call.command)
        execution, effects = Execution(call, context, self._sandbox, self._scanner), effects_of(call.command)
        repeat = self._background.risk_of_a_repeat(context, effects)

        async def run() -> Output:
            output = await (self._start(execution, effects, context) if call.background else execution.finished())
            await self._prune_outputs()
            return output

        return Prepared(
            run,
            (*execution.needs(self._allowed, self._denied), *([Need(repeat)] if repeat else [])),
            show=execution.shown,
            effects=effects,
            only_quotes=execution.only_quotes,
        )

    async def _start(self, execution: "Execution", effects: tuple[str, ...], context: Context) -> Output:
        from turnkeeper.tools.shell.typed import Typed

        job = await self._background.start(context, effects, execution, Typed(execution, self._allowed, self._denied))
        return Output(report(Ends(), None, [], context.output_cap, status="running", session_id=job)[0])

    async def _prune_outputs(self) -> None:
        if time.monotonic() >= self._prune_at:
            from turnkeeper.tools.output.saved import prune_all

            self._prune_at = time.monotonic() + _PRUNE_EVERY
            await in_thread(prune_all, self._sandbox.home.tmp)
