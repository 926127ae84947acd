"""One command in the sandbox: the approvals that it needs, how it starts, and the notes that the model gets."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from turnkeeper.core.entries import Rule
from turnkeeper.core.text import one_line
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox import hosts
from turnkeeper.sandbox.backend import Launch, Request
from turnkeeper.sandbox.paths import Access, inside
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.programs import trusted
from turnkeeper.sandbox.runs import Findings, Run
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.processes import Child
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.capture import Capture, Wiring
from turnkeeper.tools.output.ends import Ends
from turnkeeper.tools.output.printout import Printout
from turnkeeper.tools.output.saved import START_BYTES, SavedOutput
from turnkeeper.tools.paths import named_path, out_of_reach
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Need, Output, ToolError
from turnkeeper.tools.shell import needs, refusals
from turnkeeper.tools.shell.command import Command, check_syntax, report
from turnkeeper.tools.shell.grants import Grants, granted
from turnkeeper.tools.shell.harm import Bounds
from turnkeeper.tools.shell.looking import only_quotes
from turnkeeper.tools.shell.prompts import check_for_editors, without_paging, without_prompts
from turnkeeper.tools.shell.risk import Review, reviewed
from turnkeeper.tools.shell.showing import shown_command
from turnkeeper.tools.shell.status import is_check, is_plain_no
from turnkeeper.tools.showing import located

_FETCHERS = frozenset({"curl", "wget", "gh", "http", "https", "lynx", "w3m"})
_ON_THE_LOOPBACK = re.compile(r"localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]")
_TRIES = 3  # a file that was to be mounted over can vanish while the sandbox is set up
_TIMED_OUT = 124  # as timeout(1) exits
_KILLED = (
    "Timed out after {seconds:g} seconds and was killed. It may have had all or part of its effect: "
    "check before you run it again, which may need approval. For a long job, set background."
)
_TO_TYPE = " If it waited for keys, set background, and type with process."
_PARTLY_SAVED = (
    "The output is too long to keep whole. Its first {megabytes} MB and its end are in {where}, "
    "without {left_out:,} characters between them."
)
_MIXED_LINES = "Carriage returns made text overwrite other text. To see all of it, pipe it through cat -v."
_NOT_AN_ERROR = "This exit code is no error: nothing matched, the files differ, or the condition is false."
_ONLY_LANDLOCK = "only Landlock works here, which lets it see the sizes and times of other people's files"
_NOT_SET_UP = "The sandbox could not be set up, so nothing was run: {why}"


class Execution:
    """The constructor only checks and analyses the command, and runs none of it. Raises ToolError."""

    def __init__(self, call: Command, context: Context, sandbox: Sandbox, scanner: Scanner) -> None:
        self.call, self._context, self._sandbox, self._scanner = call, context, sandbox, scanner
        self.seconds = min(call.timeout, sandbox.settings.timeout_seconds)
        self._policy = policy = self._present_policy()
        bounds = Bounds(sandbox.kind_for(policy), policy, sandbox.settings.network is not False)
        # Where no backend works, each command of a member is one that leaves the sandbox.
        self._leaves_the_sandbox = call.unsandboxed if bounds.is_confined else policy.is_confined
        kind = "off" if self._leaves_the_sandbox else bounds.kind
        self._folder = named_path(call.workdir, policy.workspace, policy, sandbox)
        tmp = {"bubblewrap": {"TMPDIR": "/tmp"}, "landlock": {"TMPDIR": policy.tmp}}.get(kind, {})
        self._environment = {**self._starting_environment(), **tmp}
        review = functools.partial(reviewed, call.command, self._folder, self._environment)
        is_confined = bounds.is_confined and not call.unsandboxed
        self._grants = granted(call, self._folder, policy, sandbox, lambda: review(bounds)) if is_confined else Grants()
        self._bounds = Bounds(kind, self._grants.widen(policy), bounds.has_network)
        self._check_folder()
        self.review = review(self._bounds)
        if self.review.is_unparsed:
            check_syntax(call.command, self.trusted_shell)
        if not (call.pty and call.background):
            check_for_editors(self.review)
        self._run: Run | None = None

    @property
    def trusted_shell(self) -> str:
        return trusted("bash", self._sandbox.environment.get("PATH", "")) or "/bin/sh"

    def reviewed(self, script: str) -> Review:
        """Review another script as if it ran in this command's place."""
        return reviewed(script, self._folder, self._environment, self._bounds)

    def needs_of_the_parts(self, review: Review, allowed: list[list[str]]) -> Iterator[Need]:
        return needs.of_the_parts(review, self._rule, allowed, self._bounds, self._environment)

    @property
    def _rule(self) -> Rule:
        return Rule("unsandboxed" if self._leaves_the_sandbox else "command", self.call.command, self._folder)

    def needs(self, allowed: list[list[str]], denied: list[list[str]]) -> Iterator[Need]:
        """Yield everything that a person may have to approve. Raises ForbiddenError for a denied command."""
        yield from needs.of_the_deny_list(self.review, denied)
        yield from self._grants.needs(self._policy)
        whole, parts = self._rule, self.needs_of_the_parts(self.review, allowed)
        if self._leaves_the_sandbox:
            yield Need(self._why_outside(), whole, widens=True)
            parts = (Need(need.why, whole) for need in parts)
        elif self._may_see_others:
            yield Need(_ONLY_LANDLOCK, whole, widens=True)
            parts = (Need(need.why, whole, widens=True) for need in parts)
        yield from parts

    @property
    def _may_see_others(self) -> bool:
        """Landlock does not check `stat`, so it cannot hide that a file exists."""
        is_trusted = self._sandbox.settings.landlock_for_members
        return self._policy.is_confined and self._bounds.kind == "landlock" and not is_trusted

    def shown(self) -> str:
        """The text of an approval request: where, for how long and with what access the command runs."""
        limit = f"for up to {self.seconds:g} seconds"
        time = "in the background, with no time limit" if self.call.background else limit
        sandbox = "" if self._bounds.is_confined else ", without a sandbox"
        where = located(self.call.workdir, self._folder, str(self._context.workspace))
        conditions = [f"In {where}", f"Runs {time}{sandbox}", *self._grants.shown(self._folder)]
        return shown_command(
            self.call.command, folder=self._folder, conditions=conditions, resolve=self._policy.resolve
        )

    async def start(self, wiring: Wiring) -> Capture:
        tmp, in_background = self._policy.tmp, self.call.background
        file = None if wiring == "errors apart" else SavedOutput(tmp, self._scanner, makes_tmp=not in_background)
        try:
            if in_background:
                await in_thread(functools.partial(os.makedirs, tmp, mode=0o700, exist_ok=True))
            capture = Capture(wiring, file)
        except OSError as error:
            raise ToolError(f"It could not be started: {error.strerror}.") from None
        with contextlib.ExitStack() as undo:
            undo.callback(capture.close)
            await self._launch(capture)
            undo.pop_all()
        return capture

    async def _launch(self, capture: Capture) -> None:
        environment = self._starting_environment()
        argv = [_shell_on(environment.get("PATH", os.defpath)), "-c", "--", self.call.command]
        if self.call.pty and not self.call.background:
            argv = [*without_paging(environment), *argv]

        def spawn(launch: Launch) -> Child:
            folder = "/" if launch.prefix else self._folder  # bwrap changes to the folder, which may exist only inside
            try:
                return capture.start(argv, folder, launch)
            except OSError as error:
                raise ToolError(f"It could not be started in {folder}: {error.strerror}.") from None

        # A background command outside the sandbox gets no permit, which would suspend the watch for as long as it runs.
        runs = None if self._sandbox.kind_for(self._policy) == "off" else self._sandbox.runs
        if runs is None or (self._leaves_the_sandbox and self.call.background):
            spawn(Launch(environment))
        elif self._leaves_the_sandbox:
            self._run = runs.start_outside(self._policy, Launch(environment), spawn)
        else:
            request = Request(
                session=self._context.session,
                policy=self._bounds.policy,
                folder=self._folder,
                environment=environment,
                hosts=tuple(map(hosts.parse, await self._hosts())),
                named=tuple(path for path in (*self.review.folders, *self.review.files) if path.startswith("/")),
                lifted=(*self._bounds.policy.lifted, *self._grants.entries),
                deleted=tuple(self.review.deleted),
                in_background=self.call.background,
                terminal=None if capture.terminal is None else os.ttyname(capture.terminal),
            )
            try:
                with contextlib.ExitStack() as held:
                    held.enter_context(self._grants.made(self._policy))
                    self._run = await runs.start(request, spawn, held)
            except OSError as error:
                raise ToolError(_NOT_SET_UP.format(why=error)) from None

    async def finished(self) -> Output:
        capture, timed_out = await self.run_to_the_end("terminal" if self.call.pty else "no input")
        printout, cap = capture.output, self._context.output_cap
        return await self.result(printout, printout.whole(), capture.exit_code, cap, timed_out=timed_out)

    async def run_to_the_end(self, wiring: Wiring) -> tuple[Capture, bool]:
        """Run the command in the foreground. Also return whether it was killed because it did not end in time."""
        for _ in range(_TRIES):
            with await self.start(wiring) as capture:
                if timed_out := not await capture.finish_without_input(self.seconds):
                    await capture.stop()
            if timed_out or self._run is None or await self._run.was_set_up():
                return capture, timed_out
            self._bounds = replace(self._bounds, policy=self._grants.widen(self._present_policy()))
        raise ToolError(_NOT_SET_UP.format(why=one_line(capture.errors.whole().render(1000), 500)))

    async def network_use(self) -> tuple[list[str], bool]:
        """Once the command has ended: the hosts that were refused, and whether its output may be from the network."""
        found = await self._run.findings(has_ended=True, names_a_server=False) if self._run else None
        return [str(host) for host in found.refused] if found else [], self._is_from_outside(found)

    def _is_from_outside(self, found: Findings | None) -> bool:
        fetches = any(call[0] in _FETCHERS for call in self.review.calls)
        if found is None or not self._bounds.is_confined:
            return fetches
        return found.has_used_the_network or (fetches and self._sandbox.settings.network is True)

    @property
    def only_quotes(self) -> bool:
        return len(self.review.parts) == 1 and only_quotes(self.review.parts[0])

    async def result(
        self,
        printout: Printout,
        output: Ends,
        code: int | None,
        cap: int,
        *,
        timed_out: bool = False,
        remarks: Sequence[str] = (),
    ) -> Output:
        """The result for the model, which shows the part `output` of `printout`. `code` is None while it runs."""
        command, printed = self.call.command, output.render(OUTPUT_CAP)
        notes, is_outside = await self._observed(printed, code)
        if timed_out:
            killed = _KILLED.format(seconds=self.seconds) + _TO_TYPE * self.call.pty
            code, notes = _TIMED_OUT, [killed, *notes]
        is_no = is_plain_no(command, code, printed)
        is_mixed = printout.renderer.screen.has_mixed_lines and bool(printed) and not self.call.pty
        notes += [*remarks, *[_NOT_AN_ERROR] * is_no, *[_MIXED_LINES] * is_mixed]
        more = {"status": "running" if code is None else "exited"} if self.call.background else {}
        text, is_cut = report(output, code, notes, cap, **more)
        if is_cut:
            text, _ = report(output, code, [*notes, await self._saved(printout)], cap, **more)
        failed, verified = bool(code) and not is_no, code == 0 and is_check(command)
        return Output(text, failed=failed, verified=verified, cut_short=timed_out, outside=is_outside)

    async def _saved(self, printout: Printout) -> str:
        """Save the output, and return the note that says where."""
        try:
            saved = await printout.save()
        except OSError as error:
            return f"The whole output could not be saved: {error.strerror}. To see more, send it to a file."
        inner = "/tmp" + saved.path.removeprefix(self._policy.tmp)
        is_mounted = self._sandbox.kind_for(self._policy) == "bubblewrap" and self._policy.in_own_tmp(inner) != inner
        where = f"{inner if is_mounted else saved.path} ({saved.lines:,} line{'s' * (saved.lines != 1)})"
        if saved.left_out:
            return _PARTLY_SAVED.format(where=where, megabytes=START_BYTES // 10**6, left_out=saved.left_out)
        return f"The whole output is in {where}: read or search it."

    async def _observed(self, output: str, exit_code: int | None) -> tuple[list[str], bool]:
        """The notes for the model, and whether `output` may have come from the network."""
        notes = []
        if not self.call.background and any(one[0] == "nohup" for one in self.review.calls):
            notes.append("What a command leaves running is killed, in spite of nohup. For a server, set background.")
        if self._bounds.kind == "none":
            notes.append(f"Not sandboxed: {self._sandbox.problems[0]}.")
        has_ended, names_a_server = exit_code is not None, bool(_ON_THE_LOOPBACK.search(self.call.command + output))
        found = await self._run.findings(has_ended=has_ended, names_a_server=names_a_server) if self._run else None
        if found is None or not self._bounds.is_confined:
            return notes, self._is_from_outside(found)
        explainer = refusals.Refusals(self._bounds, self.review, self.call.command, self._folder, self._environment)
        notes += await explainer.of(found, output, has_failed=bool(exit_code))
        return notes, self._is_from_outside(found)

    def _present_policy(self) -> FilePolicy:
        return self._sandbox.policy(self._context.workspace, self._context.session, self._context.space)

    def _starting_environment(self) -> Mapping[str, str]:
        granted = self._sandbox.variables_for(self.call.command, self._folder, self._policy)
        given = {**granted, **self._sandbox.environment_for(self._policy)}
        environment = without_prompts(given, has_a_terminal=self.call.pty, has_input=self.call.background)
        if self._policy.is_confined and self._leaves_the_sandbox:  # Programs would obey the member's dotfiles.
            return {**environment, "HOME": self._sandbox.environment.get("HOME", "/")}
        return environment

    def _why_outside(self) -> str:
        if not self._policy.is_confined:
            return "it runs outside the sandbox, with all of your rights"
        is_missing = self._sandbox.kind_for(self._policy) == "none"
        why = "no sandbox works on this machine, so it runs" if is_missing else "it runs outside the sandbox,"
        return f"{why} with all of the owner's rights"

    async def _hosts(self) -> Collection[str]:
        if self._sandbox.settings.network is False:
            return ()
        return {*self._grants.hosts, *(await self._context.network.hosts() if self._context.network else ())}

    def _check_folder(self) -> None:
        bounds, folder = self._bounds, self._folder
        if bounds.policy.is_confined and bounds.policy.keeps_secret(real := bounds.real_path(folder)):
            if bounds.policy.reading(real) <= Access.HIDDEN:
                raise out_of_reach(f"The workdir {self.call.workdir!r}")
            return  # It is in `paths`, which nobody has approved yet.
        # Bubblewrap creates the parent folders of its mounts, so those exist in the sandbox in any case.
        is_made = bounds.kind == "bubblewrap" and (inside("/tmp", folder) or inside(bounds.policy.workspace, folder))
        if not (is_made or bounds.is_a_folder(folder)):
            raise ToolError(f"The workdir {folder[:500]!r} is not a folder. Create it first, or choose another.")
        if (
            bounds.is_confined
            and not (is_made or bounds.policy.is_confined)
            and bounds.policy.reading(folder) <= Access.HIDDEN
        ):
            raise ToolError(f"The workdir {folder[:500]!r} is hidden in the sandbox. To use it, name it in paths.")


@functools.lru_cache(maxsize=8)
def _shell_on(search_path: str) -> str:
    """Prefer bash, because models write bash syntax."""
    return shutil.which("bash", path=search_path) or "/bin/sh"
