"""`process`: the commands that `terminal` left running, each visible only to its own session."""

import asyncio
import os
from collections.abc import Callable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from turnkeeper.core.text import one_line
from turnkeeper.tools.arguments import define
from turnkeeper.tools.capture import Capture
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError
from turnkeeper.tools.shell.results import report

_RUNNING_IN_SESSION = 8
_RUNNING = 64
_ENDED_IN_SESSION = 16  # kept, so that their output can still be fetched
_ENDED = 128


class Process(Struct, frozen=True):
    action: Literal["list", "poll", "wait", "kill"]
    session_id: Annotated[str, Meta(description="As terminal returned it")] = ""
    timeout: Annotated[float, Meta(ge=0, description="Seconds to wait")] = 180


class _Job(Struct, frozen=True):
    id: str
    session: str
    command: str
    capture: Capture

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

    def start(self, session: str, command: str, launch: Callable[[], Capture]) -> str:
        """Return the new job's id. It is random, so that one from before a restart names nothing."""
        if len(self._having("running", session)) >= _RUNNING_IN_SESSION:
            raise ToolError(f"This session already runs {_RUNNING_IN_SESSION} background commands. Kill one first.")
        if len(self._having("running")) >= _RUNNING:
            raise ToolError(f"{_RUNNING} background commands are running already. Run this one in the foreground.")
        for scope, kept in ((session, _ENDED_IN_SESSION), (None, _ENDED)):
            for old in self._having("exited", scope)[:-kept]:
                self._jobs.pop(old.id).capture.take()  # closes a pipe that an escaped daemon still holds
        job = _Job(f"proc_{os.urandom(4).hex()}", session, one_line(command), launch())
        self._jobs[job.id] = job
        return job.id

    async def close(self) -> None:
        jobs, self._jobs = self._jobs, {}
        await asyncio.gather(*(job.capture.stop() for job in jobs.values()))

    def _having(self, status: str, session: str | None = None) -> list[_Job]:
        return [job for job in self._jobs.values() if job.status == status and session in (None, job.session)]

    def _prepare(self, call: Process, context: Context) -> Prepared:
        return Prepared(lambda: self._run(call, context.session))

    async def _run(self, call: Process, session: str) -> Output:
        own = {job.id: job for job in self._jobs.values() if job.session == session}
        if call.action == "list":
            return Output(msgspec.json.encode({"processes": [_summary(job) for job in own.values()]}).decode())
        if (job := own.get(call.session_id)) is None:
            known = f"This session has: {', '.join(own)}." if own else "This session has none; they end at a restart."
            raise ToolError(f"No background command has the session_id {one_line(call.session_id)!r}. {known}")
        was_running = job.status == "running"  # one that had ended may have done so before the last change
        if call.action == "wait":
            await job.capture.finish(min(call.timeout, self._seconds))
        elif call.action == "kill":
            await job.capture.stop()
        code = job.capture.exit_code  # before the output, so that "exited" always comes with the last of it
        text = report(job.capture.take(), code, [], status="running" if code is None else "exited")
        if call.action == "kill":
            return Output(text)
        return Output(text, failed=bool(code), verified=was_running and code == 0)


def _summary(job: _Job) -> dict[str, object]:
    return {"session_id": job.id, "command": job.command, "status": job.status, "exit_code": job.capture.exit_code}
