"""`terminal`: runs one shell command. The modules that do so are imported on first use, to keep start-up fast."""

from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.arguments import define
from turnkeeper.tools.capture import Ends
from turnkeeper.tools.protocol import Context, Need, Output, Prepared, Tool
from turnkeeper.tools.shell.background import Background
from turnkeeper.tools.shell.command import Command, check, report
from turnkeeper.tools.shell.command_lists import words_of
from turnkeeper.tools.shell.script import Script, run_script

_DESCRIPTION = "Run a shell command, with no input. Each call is a new shell, and what it leaves running is killed."
_SANDBOXED = (
    " A sandbox lets it write only in the workspace and $TMPDIR, and hides the user's dotfiles and the network. "
    "hosts, paths and unsandboxed ask the user for more."
)


class Terminal:
    """Raises ConfigError for a wrong entry in `allow` or `deny`."""

    def __init__(self, sandbox: Sandbox, background: Background) -> None:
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
        execution = Execution(Command(call.command, self._settings.timeout_seconds), context, self._sandbox)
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
        execution, effects = Execution(call, context, self._sandbox), effects_of(call.command)
        repeat = self._background.risk_of_a_repeat(context, effects)

        async def start() -> Output:
            job = await self._background.start(context, call.command, effects, execution)
            return Output(report(Ends(), None, [], context.output_cap, status="running", session_id=job))

        return Prepared(
            start if call.background else execution.finished,
            (*execution.needs(self._allowed, self._denied), *([Need(repeat)] if repeat else [])),
            show=execution.shown,
            effects=effects,
            only_quotes=execution.only_quotes,
        )
