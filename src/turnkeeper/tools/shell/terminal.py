"""`terminal`: runs one shell command. The modules that do so are imported on first use, to keep start-up fast."""

import os
import shutil
from functools import cached_property
from typing import TYPE_CHECKING

from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.arguments import define
from turnkeeper.tools.capture import Ends
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Need, Output, Prepared, Tool
from turnkeeper.tools.shell.background import Background
from turnkeeper.tools.shell.command import NOT_AN_ERROR, Command, check, report
from turnkeeper.tools.shell.command_lists import words_of

if TYPE_CHECKING:
    from turnkeeper.tools.shell.execution import Execution

_TIMED_OUT = 124  # as timeout(1) exits
_KILLED = (
    "Timed out after {seconds:g} seconds and was killed. It may have had all or part of its effect: "
    "check before you run it again, which may need approval. For a long job, set background."
)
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

    @cached_property
    def _shell(self) -> str:
        """Prefer bash, because models write bash syntax."""
        return shutil.which("bash", path=self._sandbox.environment.get("PATH", os.defpath)) or "/bin/sh"

    def _prepare(self, call: Command, context: Context) -> Prepared:
        from turnkeeper.tools.shell.effects import effects_of
        from turnkeeper.tools.shell.execution import Execution

        check(call.command)
        execution, effects = Execution(call, context, self._sandbox, self._shell), effects_of(call.command)
        repeat = self._background.risk_of_a_repeat(context.session, effects)
        return Prepared(
            lambda: self._run(call, execution, effects, context),
            (*execution.needs(self._allowed, self._denied), *([Need(repeat)] if repeat else [])),
            show=lambda: self._show(call, execution),
            effects=effects,
            only_quotes=execution.only_quotes,
        )

    def _show(self, call: Command, execution: "Execution") -> str:
        from turnkeeper.tools.shell.showing import shown_command

        seconds = self._limit(call)
        time = "in the background, with no time limit" if call.background else f"for up to {seconds:g} seconds"
        return shown_command(call.command, folder=execution.folder, conditions=execution.conditions(time))

    def _limit(self, call: Command) -> float:
        return min(call.timeout, self._settings.timeout_seconds)

    async def _run(self, call: Command, execution: "Execution", effects: tuple[str, ...], context: Context) -> Output:
        from turnkeeper.tools.shell.status import is_check, is_plain_no

        if call.background:
            job = await self._background.start(context.session, call.command, effects, execution)
            return Output(report(Ends(), None, [], context.output_cap, status="running", session_id=job))
        capture, has_finished = await execution.finished(seconds := self._limit(call))
        code, notes = (capture.exit_code, []) if has_finished else (_TIMED_OUT, [_KILLED.format(seconds=seconds)])
        output = capture.take()
        printed = output.render(OUTPUT_CAP)
        observed, is_outside = await execution.observed(printed, capture.exit_code)
        is_no = is_plain_no(call.command, code, printed)
        text = report(output, code, [*notes, *observed, *[NOT_AN_ERROR] * is_no], context.output_cap)
        is_verified = code == 0 and is_check(call.command)
        failed = code != 0 and not is_no
        return Output(text, failed=failed, verified=is_verified, cut_short=not has_finished, outside=is_outside)
