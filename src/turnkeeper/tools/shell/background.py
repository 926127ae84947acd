"""`process`: the commands that `terminal` left running, each visible only to its own session."""

import asyncio
import contextlib
import contextvars
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from turnkeeper.config.users import Space
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line, spelled_out
from turnkeeper.system.files import open_folder
from turnkeeper.tools.arguments import define
from turnkeeper.tools.paging import room_in
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

if TYPE_CHECKING:
    from turnkeeper.tools.capture import Capture
    from turnkeeper.tools.shell.execution import Execution
    from turnkeeper.tools.shell.typed import Typed

_RUNNING_IN_SESSION = 8
_RUNNING_FOR_A_MEMBER = 8  # in all of their sessions and groups, and also for one group
_RUNNING = 64  # for the admins, and as many again for members and groups
_ENDED_IN_SESSION = 16  # kept, so that their output can still be fetched
_ENDED = 128
_CHECK_EVERY = 0.5  # seconds between checks that a space has not been erased
_WAIT, _WAIT_FOR_AN_ANSWER = 180, 2  # seconds, where the call gives none
_SENDING = ("write", "submit", "close")
_DESCRIPTION = (
    "Manage background commands. Returns new output; log returns all. "
    "write sends data as input, submit adds Enter, close ends input."
)
_MAY_WAIT = "Its input is open. If it waits to read that, use submit or close, or run it again with < /dev/null."


class Process(Struct, frozen=True):
    action: Literal["list", "poll", "log", "wait", "kill", "write", "submit", "close"]
    session_id: Annotated[str, Meta(description="From terminal")] = ""
    data: str = ""
    timeout: Annotated[float, Meta(ge=0, description="Seconds to wait")] | UnsetType = UNSET


class _Starter(Struct, frozen=True):
    session: str
    space: Space
    user: str


class _Job(Struct):
    id: str
    by: _Starter
    command: str
    effects: frozenset[str]
    execution: "Execution"
    capture: "Capture"
    typed: "Typed"
    has_had_input: bool = False
    is_reported: bool = False  # the model has seen that the job ended

    @property
    def status(self) -> str:
        return "running" if self.capture.exit_code is None else "exited"


class Background:
    def __init__(self, seconds: float, home: Path) -> None:
        self._seconds, self._home = seconds, home
        self._jobs: dict[str, _Job] = {}
        self._starting: list[_Starter] = []
        self._watches: dict[str, asyncio.Task[None]] = {}  # by space

    def tool(self) -> Tool:
        return define("process", _DESCRIPTION, Process, self._prepare)

    async def start(self, context: Context, effects: Iterable[str], execution: "Execution", typed: "Typed") -> str:
        """Return the new job's id. Ids are random, so that an id from before a restart matches no job."""
        by = _Starter(context.session, context.space, context.options.user)
        self._check_room(by)
        self._forget_ended(lambda other: other.session == by.session, _ENDED_IN_SESSION)
        self._forget_ended(lambda other: other.space == by.space, _ENDED_IN_SESSION if by.space.is_confined else _ENDED)
        self._forget_ended(lambda other: other.space.is_confined == by.space.is_confined, _ENDED)
        id = f"proc_{os.urandom(4).hex()}"
        self._starting.append(by)
        try:
            capture = await execution.start("terminal" if execution.call.pty else "input")
            self._jobs[id] = _Job(id, by, execution.call.command, frozenset(effects), execution, capture, typed)
        finally:
            self._starting.remove(by)
        if by.space.name != OWNER and by.space.name not in self._watches:
            watch = self._end_when_erased(by.space)
            self._watches[by.space.name] = asyncio.create_task(watch, context=contextvars.Context())
        return id

    def _check_room(self, by: _Starter) -> None:
        running = [*self._starting, *(job.by for job in self._jobs.values() if job.status == "running")]
        alike = [one for one in running if one.space.is_confined == by.space.is_confined]
        if sum(one.session == by.session for one in running) >= _RUNNING_IN_SESSION:
            raise ToolError(f"This session already runs {_RUNNING_IN_SESSION} background commands. Kill one first.")
        own = sum(one.user == by.user or one.space == by.space for one in alike)
        if by.space.is_confined and own >= _RUNNING_FOR_A_MEMBER:
            raise ToolError(f"A user or group can run {_RUNNING_FOR_A_MEMBER} background commands. Kill one first.")
        if len(alike) >= _RUNNING:
            raise ToolError(f"{_RUNNING} background commands are running already. Run this one in the foreground.")

    def _forget_ended(self, is_among: Callable[[_Starter], bool], kept: int) -> None:
        for old in [job for job in self._jobs.values() if job.status == "exited" and is_among(job.by)][:-kept]:
            del self._jobs[old.id]

    async def _end_when_erased(self, space: Space) -> None:
        """Kill and forget a space's jobs once its folder has gone. Another process may have deleted the user."""

        def jobs() -> list[_Job]:
            return [job for job in self._jobs.values() if job.by.space.name == space.name]

        folder = space.folder(self._home)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            # While it is open, a new folder of the same name cannot get the same inode.
            stack.callback(os.close, opened := open_folder(str(folder.resolve())))
            while jobs() and os.path.samestat(os.fstat(opened), folder.stat()):  # noqa: ASYNC110 - nothing announces it
                await asyncio.sleep(_CHECK_EVERY)
        del self._watches[space.name]
        await asyncio.gather(*[self._jobs.pop(job.id).capture.stop() for job in jobs()])

    def risk_of_a_repeat(self, context: Context, effects: Iterable[str]) -> str | None:
        """The reason to ask, if this repeats a job whose end the model has not seen and may take for a failure."""
        wanted = frozenset(effects)
        same = (job for job in self._own(context) if wanted and job.effects == wanted and not job.is_reported)
        return next((f"it repeats the background command {job.id}, whose end has not been seen" for job in same), None)

    async def close(self) -> None:
        jobs, self._jobs = self._jobs, {}
        watches, self._watches = self._watches.values(), {}
        for watch in watches:
            watch.cancel()
        await asyncio.gather(*watches, return_exceptions=True)
        await asyncio.gather(*(job.capture.stop() for job in jobs.values()))

    def _prepare(self, call: Process, context: Context) -> Prepared:
        if call.data and call.action not in ("write", "submit"):
            raise ToolError(f"{call.action} takes no data. To send input, use write or submit.")
        if call.action in _SENDING:
            return self._prepare_input(call, context)
        # The other actions have no effects, because they are safe to repeat.
        return Prepared(lambda: self._run(call, context), show=lambda: self._show(call, context), effects=())

    def _prepare_input(self, call: Process, context: Context) -> Prepared:
        from turnkeeper.tools.shell import sending

        if call.action == "write" and not call.data:
            raise ToolError("write needs data. To press Enter alone, use submit.")
        job = self._job(call.session_id, context)
        keys = sending.keys_of(call.data, job.capture, with_enter=call.action == "submit")
        sending.check(keys, job.capture)
        earlier = job.typed.unfinished

        async def run() -> Output:
            await job.typed.record(keys)
            sending.check(keys, job.capture)
            job.has_had_input = True
            seconds = self._seconds_for(call, _WAIT_FOR_AN_ANSWER)
            notes = await sending.send(keys, job.capture, seconds, is_mid_line=bool(earlier))
            return await self._result(job, call, context, notes)

        def show() -> str:
            verb = "End the input of" if call.action == "close" else "Send input to"
            about = [f"{verb} the background command {job.id}:", *job.execution.shown().splitlines()]
            about.append("The input, from the start of its unfinished line:" if earlier else "The input:")
            lines = (f"# {line.removeprefix('# ')}" for line in about[: None if keys or earlier else -1])
            return "\n".join([*lines, spelled_out((earlier + keys).replace("\r", "\n"))]).removesuffix("\n")

        return Prepared(run, tuple(job.typed.needs(keys)), show=show, effects=job.typed.effects(keys))

    def _seconds_for(self, call: Process, default: float) -> float:
        return min(default if call.timeout is UNSET else call.timeout, self._seconds)

    def _show(self, call: Process, context: Context) -> str:
        """Describe the call for approval, with the job's command: an id alone would not show what is killed."""
        if call.action == "list":
            return "List this session's background commands"
        job = self._job(call.session_id, context)
        waiting = f"Wait up to {self._seconds_for(call, _WAIT):g} seconds for"
        verb = {"kill": "Kill", "wait": waiting}.get(call.action, "Fetch the output of")
        return f"# {verb} the background command {job.id}\n{job.command}"

    def _own(self, context: Context) -> list[_Job]:
        """A chat keeps its session when it changes hands, so the space has to match too."""
        jobs = list(self._jobs.values())  # `_show` runs in a thread
        return [job for job in jobs if (job.by.session, job.by.space.name) == (context.session, context.space.name)]

    def _job(self, session_id: str, context: Context) -> _Job:
        own = {job.id: job for job in self._own(context)}
        if session_id not in own:
            known = f"This session has: {', '.join(own)}." if own else "This session has none; they end at a restart."
            raise ToolError(f"No background command has the session_id {one_line(session_id)!r}. {known}")
        return own[session_id]

    async def _run(self, call: Process, context: Context) -> Output:
        if call.action == "list":
            return Output(_listing(self._own(context), room_in(context.output_cap)))
        job = self._job(call.session_id, context)
        was_running = job.status == "running"  # a job that ended earlier may predate the last file change
        if call.action == "wait":
            await job.capture.finish(self._seconds_for(call, _WAIT))
        elif call.action == "kill":
            await job.capture.stop()
        is_stalled = call.action == "wait" or not job.capture.output.new().length
        may_wait = is_stalled and job.status == "running" and not job.has_had_input
        result = await self._result(job, call, context, [_MAY_WAIT] * may_wait)
        if call.action == "kill":
            return Output(result.text, outside=result.outside)
        return msgspec.structs.replace(result, verified=result.verified and was_running)

    async def _result(self, job: _Job, call: Process, context: Context, notes: list[str]) -> Output:
        code, printout = job.capture.exit_code, job.capture.output
        job.is_reported = code is not None
        new = printout.take()
        output = printout.whole() if call.action == "log" else new
        return await job.execution.result(printout, output, code, context.output_cap, remarks=notes)


def _listing(jobs: list[_Job], room: int) -> str:
    """The jobs as JSON within `room` bytes. If they do not fit, the oldest exited jobs are left out first."""
    kept = list(jobs)
    note: dict[str, str] = {}
    while len(data := msgspec.json.encode({"processes": [_summary(job) for job in kept], **note})) > room and kept:
        kept.remove(next((job for job in kept if job.status == "exited"), kept[0]))
        note = {"note": f"Older ones that do not fit: {len(jobs) - len(kept)}."}
    return data.decode()


def _summary(job: _Job) -> dict[str, object]:
    command = one_line(job.command)
    return {"session_id": job.id, "command": command, "status": job.status, "exit_code": job.capture.exit_code}
