"""`process`: the commands that `terminal` left running, each visible only to its own session."""

import asyncio
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from turnkeeper.core.text import one_line
from turnkeeper.tools.arguments import define
from turnkeeper.tools.capture import Capture
from turnkeeper.tools.paging import room_in
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

if TYPE_CHECKING:
    from turnkeeper.tools.shell.execution import Execution

_RUNNING_IN_SESSION = 8
_RUNNING = 64
_ENDED_IN_SESSION = 16  # kept, so that their output can still be fetched
_ENDED = 128


class Process(Struct, frozen=True):
    action: Literal["list", "poll", "wait", "kill"]
    session_id: Annotated[str, Meta(description="As terminal returned it")] = ""
    timeout: Annotated[float, Meta(ge=0, description="Seconds to wait")] = 180


class _Job(Struct):
    id: str
    session: str
    command: str
    effects: frozenset[str]
    execution: "Execution"
    capture: Capture
    is_reported: bool = False  # the model has seen that the job ended

    @property
    def status(self) -> str:
        return "running" if self.capture.exit_code is None else "exited"


class Background:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._jobs: dict[str, _Job] = {}

    def tool(self) -> Tool:
        description = "Manage background commands. poll, wait and kill return the output since the last call."
        return define("process", description, Process, self._prepare)

    async def start(self, session: str, command: str, effects: Iterable[str], execution: "Execution") -> str:
        """Return the new job's id. Ids are random, so that an id from before a restart matches no job."""
        if len(self._having("running", session)) >= _RUNNING_IN_SESSION:
            raise ToolError(f"This session already runs {_RUNNING_IN_SESSION} background commands. Kill one first.")
        if len(self._having("running")) >= _RUNNING:
            raise ToolError(f"{_RUNNING} background commands are running already. Run this one in the foreground.")
        for scope, kept in ((session, _ENDED_IN_SESSION), (None, _ENDED)):
            for old in self._having("exited", scope)[:-kept]:
                self._jobs.pop(old.id).capture.take()  # closes a pipe that an escaped daemon still holds
        id = f"proc_{os.urandom(4).hex()}"
        self._jobs[id] = _Job(id, session, command, frozenset(effects), execution, await execution.start())
        return id

    def risk_of_a_repeat(self, session: str, effects: Iterable[str]) -> str | None:
        """The reason to ask, if this repeats a job whose end the model has not seen and may take for a failure."""
        wanted = frozenset(effects)
        same = (job for job in self._own(session) if wanted and job.effects == wanted and not job.is_reported)
        return next((f"it repeats the background command {job.id}, whose end has not been seen" for job in same), None)

    async def close(self) -> None:
        jobs, self._jobs = self._jobs, {}
        await asyncio.gather(*(job.capture.stop() for job in jobs.values()))

    def _having(self, status: str, session: str | None = None) -> list[_Job]:
        return [job for job in self._jobs.values() if job.status == status and session in (None, job.session)]

    def _prepare(self, call: Process, context: Context) -> Prepared:
        """The call has no effects, because every action is safe to repeat."""
        return Prepared(lambda: self._run(call, context), show=lambda: self._show(call, context.session), effects=())

    def _show(self, call: Process, session: str) -> str:
        """Describe the call for approval, with the job's command: an id alone would not show what is killed."""
        if call.action == "list":
            return "List this session's background commands"
        job = self._job(call.session_id, session)
        waiting = f"Wait up to {min(call.timeout, self._seconds):g} seconds for"
        verb = {"kill": "Kill", "poll": "Fetch the output of", "wait": waiting}[call.action]
        return f"# {verb} the background command {job.id}\n{job.command}"

    def _own(self, session: str) -> list[_Job]:
        return [job for job in list(self._jobs.values()) if job.session == session]  # `_show` runs in a thread

    def _job(self, session_id: str, session: str) -> _Job:
        own = {job.id: job for job in self._own(session)}
        if session_id not in own:
            known = f"This session has: {', '.join(own)}." if own else "This session has none; they end at a restart."
            raise ToolError(f"No background command has the session_id {one_line(session_id)!r}. {known}")
        return own[session_id]

    async def _run(self, call: Process, context: Context) -> Output:
        if call.action == "list":
            return Output(_listing(self._own(context.session), room_in(context.output_cap)))
        job = self._job(call.session_id, context.session)
        was_running = job.status == "running"  # a job that ended earlier may predate the last file change
        if call.action == "wait":
            await job.capture.finish(min(call.timeout, self._seconds))
        elif call.action == "kill":
            await job.capture.stop()
        code = job.capture.exit_code  # read first, so that "exited" always comes with the last of the output
        job.is_reported, status = code is not None, "running" if code is None else "exited"
        result = await job.execution.result(job.capture.take(), code, context.output_cap, status=status)
        if call.action == "kill":
            return Output(result.text, outside=result.outside)
        return msgspec.structs.replace(result, verified=result.verified and was_running)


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
