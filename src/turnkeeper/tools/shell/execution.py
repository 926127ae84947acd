"""One command in the sandbox: the approvals that it needs, how it starts, and the notes that the model gets."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping

from msgspec.structs import replace

from turnkeeper.core.entries import Rule
from turnkeeper.core.text import one_line
from turnkeeper.sandbox import hosts
from turnkeeper.sandbox.backend import Launch, Request
from turnkeeper.sandbox.paths import Access, inside
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.programs import trusted
from turnkeeper.sandbox.runs import Findings, Run
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.processes import Child
from turnkeeper.tools.capture import Capture, Ends
from turnkeeper.tools.paths import named_path, out_of_reach
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Need, Output, ToolError
from turnkeeper.tools.shell import needs, refusals
from turnkeeper.tools.shell.command import Command, check_syntax, report
from turnkeeper.tools.shell.grants import Grants, granted
from turnkeeper.tools.shell.harm import Bounds
from turnkeeper.tools.shell.looking import only_quotes
from turnkeeper.tools.shell.risk import reviewed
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
_NOT_AN_ERROR = "This exit code is no error: nothing matched, the files differ, or the condition is false."
_ONLY_LANDLOCK = "only Landlock works here, which lets it see the sizes and times of other people's files"
_NOT_SET_UP = "The sandbox could not be set up, so nothing was run: {why}"


class Execution:
    """The constructor only checks and analyses the command, and runs none of it. Raises ToolError."""

    def __init__(self, call: Command, context: Context, sandbox: Sandbox) -> None:
        self._call, self._context, self._sandbox = call, context, sandbox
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
        self._review = review(self._bounds)
        if self._review.is_unparsed:
            check_syntax(call.command, trusted("bash", sandbox.environment.get("PATH", "")) or "/bin/sh")
        self._run: Run | None = None

    def needs(self, allowed: list[list[str]], denied: list[list[str]]) -> Iterator[Need]:
        """Yield everything that a person may have to approve. Raises ForbiddenError for a denied command."""
        yield from needs.of_the_deny_list(self._review, denied)
        yield from self._grants.needs(self._policy)
        whole = Rule("unsandboxed" if self._leaves_the_sandbox else "command", self._call.command, self._folder)
        parts = needs.of_the_parts(self._review, whole, allowed, self._bounds, self._environment)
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
        time = "in the background, with no time limit" if self._call.background else limit
        sandbox = "" if self._bounds.is_confined else ", without a sandbox"
        where = located(self._call.workdir, self._folder, str(self._context.workspace))
        conditions = [f"In {where}", f"Runs {time}{sandbox}", *self._grants.shown(self._folder)]
        return shown_command(
            self._call.command, folder=self._folder, conditions=conditions, resolve=self._policy.resolve
        )

    async def start(self, *, errors_apart: bool = False) -> Capture:
        captures: list[Capture] = []
        environment = self._starting_environment()
        shell = _shell_on(environment.get("PATH", os.defpath))

        def spawn(launch: Launch) -> Child:
            folder = "/" if launch.prefix else self._folder  # bwrap changes to the folder, which may exist only inside
            captures.append(Capture([shell, "-c", "--", self._call.command], folder, launch, errors_apart=errors_apart))
            return captures[0].child

        # A background command outside the sandbox gets no permit, which would suspend the watch for as long as it runs.
        runs = None if self._sandbox.kind_for(self._policy) == "off" else self._sandbox.runs
        if runs is None or (self._leaves_the_sandbox and self._call.background):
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
                named=tuple(path for path in (*self._review.folders, *self._review.files) if path.startswith("/")),
                lifted=(*self._bounds.policy.lifted, *self._grants.entries),
                deleted=tuple(self._review.deleted),
                in_background=self._call.background,
            )
            try:
                with contextlib.ExitStack() as held:
                    held.enter_context(self._grants.made(self._policy))
                    self._run = await runs.start(request, spawn, held)
            except OSError as error:
                raise ToolError(_NOT_SET_UP.format(why=error)) from None
        return captures[0]

    async def finished(self) -> Output:
        capture, timed_out = await self.run_to_the_end()
        return await self.result(capture.take(), capture.exit_code, self._context.output_cap, timed_out=timed_out)

    async def run_to_the_end(self, *, errors_apart: bool = False) -> tuple[Capture, bool]:
        """Run the command in the foreground. Also return whether it was killed because it did not end in time."""
        for _ in range(_TRIES):
            with await self.start(errors_apart=errors_apart) as capture:
                if timed_out := not await capture.finish(self.seconds):
                    await capture.stop()
            if timed_out or self._run is None or await self._run.was_set_up():
                return capture, timed_out
            self._bounds = replace(self._bounds, policy=self._grants.widen(self._present_policy()))
        raise ToolError(_NOT_SET_UP.format(why=one_line(capture.take_errors().render(1000), 500)))

    async def network_use(self) -> tuple[list[str], bool]:
        """Once the command has ended: the hosts that were refused, and whether its output may be from the network."""
        found = await self._run.findings(has_ended=True, names_a_server=False) if self._run else None
        return [str(host) for host in found.refused] if found else [], self._is_from_outside(found)

    def _is_from_outside(self, found: Findings | None) -> bool:
        fetches = any(call[0] in _FETCHERS for call in self._review.calls)
        if found is None or not self._bounds.is_confined:
            return fetches
        return found.has_used_the_network or (fetches and self._sandbox.settings.network is True)

    @property
    def only_quotes(self) -> bool:
        return len(self._review.parts) == 1 and only_quotes(self._review.parts[0])

    async def result(self, output: Ends, code: int | None, cap: int, *, timed_out: bool = False, **more: str) -> Output:
        """The result for the model. `code` is None while the command runs, and `more` adds fields to the JSON."""
        command, printed = self._call.command, output.render(OUTPUT_CAP)
        notes, is_outside = await self._observed(printed, code)
        if timed_out:
            code, notes = _TIMED_OUT, [_KILLED.format(seconds=self.seconds), *notes]
        is_no = is_plain_no(command, code, printed)
        text = report(output, code, notes + [_NOT_AN_ERROR] * is_no, cap, **more)
        failed, verified = bool(code) and not is_no, code == 0 and is_check(command)
        return Output(text, failed=failed, verified=verified, cut_short=timed_out, outside=is_outside)

    async def _observed(self, output: str, exit_code: int | None) -> tuple[list[str], bool]:
        """The notes for the model, and whether `output` may have come from the network."""
        notes = []
        if not self._call.background and any(one[0] == "nohup" for one in self._review.calls):
            notes.append("What a command leaves running is killed, in spite of nohup. For a server, set background.")
        if self._bounds.kind == "none":
            notes.append(f"Not sandboxed: {self._sandbox.problems[0]}.")
        has_ended, names_a_server = exit_code is not None, bool(_ON_THE_LOOPBACK.search(self._call.command + output))
        found = await self._run.findings(has_ended=has_ended, names_a_server=names_a_server) if self._run else None
        if found is None or not self._bounds.is_confined:
            return notes, self._is_from_outside(found)
        explainer = refusals.Refusals(self._bounds, self._review, self._call.command, self._folder, self._environment)
        notes += await explainer.of(found, output, has_failed=bool(exit_code))
        return notes, self._is_from_outside(found)

    def _present_policy(self) -> FilePolicy:
        return self._sandbox.policy(self._context.workspace, self._context.session, self._context.space)

    def _starting_environment(self) -> Mapping[str, str]:
        granted = self._sandbox.variables_for(self._call.command, self._folder, self._policy)
        environment = {**granted, **self._sandbox.environment_for(self._policy)}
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
                raise out_of_reach(f"The workdir {self._call.workdir!r}")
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
