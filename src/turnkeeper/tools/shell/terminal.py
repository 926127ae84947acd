"""`terminal`: one shell command."""

import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from turnkeeper.core.entries import Rule
from turnkeeper.host.files import expanded
from turnkeeper.host.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.capture import Capture, Ends
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Need, Output, Prepared, Tool, ToolError
from turnkeeper.tools.shell.background import Background
from turnkeeper.tools.shell.results import NOT_AN_ERROR, report
from turnkeeper.tools.shell.sandbox import Sandbox
from turnkeeper.tools.showing import located

_LONGEST_COMMAND = 120_000  # Linux takes 128 KiB in one argument
_TIMED_OUT = 124  # as timeout(1) exits
_KILLED = (
    "Timed out after {seconds:g} seconds and was killed. It may have had all or part of its effect: "
    "check before you run it again, which may need approval. For a long job, set background."
)
_CONFINED = (
    "The sandbox lets a command write only in the workspace, even with approval, and gives each command "
    "an empty /tmp of its own. To write elsewhere, use write_file or ask the user."
)


class Command(Struct, frozen=True):
    command: str
    timeout: Annotated[float, Meta(gt=0, description="Seconds")] = 180
    workdir: Annotated[str, Meta(description="Default: the workspace")] = ""
    background: Annotated[bool, Meta(description="For servers and long jobs; see process")] = False


class Terminal:
    def __init__(
        self, sandbox: Sandbox, background: Background, environment: Mapping[str, str], seconds: float
    ) -> None:
        self._sandbox = sandbox
        self._background = background
        self._environment = environment
        self._seconds = seconds

    def tool(self) -> Tool:
        description = (
            "Run a shell command, with no input. Each call is a new shell, and what it leaves running is killed. "
            "Keep files in the workspace: /tmp may not last."
        )
        return define("terminal", description, Command, self._prepare)

    @cached_property
    def _shell(self) -> str:
        """Models write bash."""
        return shutil.which("bash", path=self._environment.get("PATH", os.defpath)) or "/bin/sh"

    def _prepare(self, call: Command, context: Context) -> Prepared:
        # Imported here to keep its tables out of the start-up of a turn that runs no command.
        from turnkeeper.tools.shell.effects import effects_of
        from turnkeeper.tools.shell.risk import risk_of

        _check(call.command)
        folder = _folder(call.workdir, context.workspace)
        risk = risk_of(call.command, workspace=str(context.workspace), folder=folder, environment=self._environment)
        effects = effects_of(call.command)
        return Prepared(
            lambda: self._run(call, folder, effects, context),
            (Need(risk, Rule("command", call.command, folder)),)
            + ((Need(repeat),) if (repeat := self._background.risk_of_a_repeat(context.session, effects)) else ()),
            show=lambda: self._show(call, folder, context),
            effects=effects,
        )

    def _show(self, call: Command, folder: str, context: Context) -> str:
        from turnkeeper.tools.shell.showing import shown_command

        workspace = str(context.workspace)
        time = (
            "in the background, with no time limit" if call.background else f"for up to {self._limit(call):g} seconds"
        )
        sandbox = "" if self._sandbox.prefix(workspace, folder) else ", without a sandbox"
        conditions = [f"In {located(call.workdir, folder, workspace)}", f"Runs {time}{sandbox}"]
        return shown_command(call.command, folder=folder, conditions=conditions)

    def _limit(self, call: Command) -> float:
        return min(call.timeout, self._seconds)

    async def _run(self, call: Command, folder: str, effects: tuple[str, ...], context: Context) -> Output:
        from turnkeeper.tools.shell.status import is_check, is_plain_no

        workspace = str(context.workspace)
        sandbox = await in_thread(self._sandbox.prefix, workspace, folder)
        notes = [f"Not sandboxed: {self._sandbox.problem}."] if self._sandbox.problem else []

        def launch() -> Capture:
            return Capture([*sandbox, self._shell, "-c", "--", call.command], cwd=folder, env=self._environment)

        if call.background:
            job = self._background.start(context.session, call.command, effects, launch)
            return Output(report(Ends(), None, notes, context.output_cap, status="running", session_id=job))
        seconds = self._limit(call)
        with launch() as capture:
            if has_finished := await capture.finish(seconds):
                code = capture.exit_code
            else:
                await capture.stop()
                code = _TIMED_OUT
                notes.append(_KILLED.format(seconds=seconds))
        output = capture.take()
        if sandbox and _met_the_sandbox(f"{folder} {call.command}", output, workspace):
            notes.append(_CONFINED)
        if is_no := is_plain_no(call.command, code, output.render(OUTPUT_CAP)):
            notes.append(NOT_AN_ERROR)
        text = report(output, code, notes, context.output_cap)
        is_verified = code == 0 and is_check(call.command)
        return Output(text, failed=code != 0 and not is_no, verified=is_verified, cut_short=not has_finished)


def _check(command: str) -> None:
    if not command.strip():
        raise ToolError("The command is empty.")
    try:
        data = os.fsencode(command)
    except UnicodeError:
        raise ToolError("The command has a character that cannot be passed to a shell. Use printf escapes.") from None
    if b"\0" in data:
        raise ToolError("The command has a NUL character, which cannot be passed to a shell. Use printf escapes.")
    if len(data) > _LONGEST_COMMAND:
        raise ToolError(f"The command is over {_LONGEST_COMMAND:,} bytes. Save it with write_file, and run the file.")


def _folder(workdir: str, workspace: Path) -> str:
    try:
        folder = (workspace / expanded(workdir)).resolve()
        if folder.is_dir():
            return str(folder)
    except (OSError, ValueError, RuntimeError) as error:
        raise ToolError(f"The workdir {workdir[:200]!r} cannot be used: {str(error)[:200]}.") from None
    raise ToolError(f"The workdir {str(folder)[:500]!r} is not a folder. Create it first, or choose another.")


def _met_the_sandbox(command: str, output: Ends, workspace: str) -> bool:
    """A write to /tmp seems to succeed, so the model is told whenever a command names it."""
    return "/tmp" in command.replace(workspace, "") or "Read-only file system" in output.render(OUTPUT_CAP)
