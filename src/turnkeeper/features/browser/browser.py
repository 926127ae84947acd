"""One session's browser: its worker process, its proxy, its folder, and its copy of the profile."""

import contextlib
import logging
from collections.abc import Collection, Sequence

from turnkeeper.features.browser import files, messages
from turnkeeper.features.browser.confinement import command_for, environment_for
from turnkeeper.features.browser.folder import LastNotes, SessionFolder
from turnkeeper.features.browser.messages import Action, Click, Close, Reply, Request, Snapshot, Start
from turnkeeper.features.browser.process import WorkerLostError, WorkerProcess
from turnkeeper.features.browser.profile import Profile
from turnkeeper.features.browser.results import blocked_note, result_of
from turnkeeper.features.browser.settings import BrowserSettings
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox import hosts
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.protocol import Context, OutcomeUnknownError, Output, ToolError

log = logging.getLogger(__name__)
_START_SECONDS, _CLOSE_SECONDS = 60, 15


class Browser:
    """Calls must not overlap. `close` must be called even if `open` fails."""

    def __init__(self, settings: BrowserSettings, sandbox: Sandbox, scanner: Scanner, context: Context) -> None:
        self._settings, self._sandbox, self._space = settings, sandbox, context.space
        self._scanner = scanner
        self.last_call = context
        self.seen = Reply()  # the latest heading and the latest snapshot
        self._folder = SessionFolder(sandbox.home.browser_of(context.session, context.space))
        self._profile = Profile(sandbox.home.browser_profile_of(context.space))
        self._proxy = sandbox.proxy(is_confined=context.space.is_confined)
        self._process: WorkerProcess | None = None
        self._cookies: dict[str, str] = {}  # the profile's, as the worker last knew them

    @property
    def is_open(self) -> bool:
        """Deleting the session or its user erases the folder."""
        return bool(self._process and self._process.is_running) and self._folder.is_there

    def may_go_on(self, approved: Collection[str]) -> bool:
        """False once a host is no longer approved, because a page may still have a connection to it."""
        return self.is_open and all(hosts.covered(str(host), approved) for host in self._proxy.approved)

    async def open(self, executable: str) -> None:
        scratch, sandbox = self._folder.scratch, self._sandbox

        def prepare() -> tuple[list[str], dict[str, str], dict[str, str]]:
            self._folder.open()
            self._profile.create()
            bubblewrap = sandbox.bubblewrap(is_confined=self._space.is_confined)
            command = command_for(bubblewrap, executable, scratch, sandbox.home.path)
            return command, environment_for(scratch, sandbox.environment), self._profile.read()

        try:
            command, environment, profile = await in_thread(prepare)
            self._process, self._cookies = WorkerProcess(command, environment, scratch), messages.cookies_in(profile)
            start = Start(executable, self._settings.timeout_seconds, self._settings.max_file_bytes, profile)
            reply = await self._process.start(start, self._proxy, _START_SECONDS)
        except (WorkerLostError, OSError) as error:
            log.warning("%s did not start: %s", executable, error)
            raise ToolError("The browser did not start, so nothing was done. Turnkeeper's log says why.") from None
        for note in reply.notes:
            log.warning("%s", note)

    async def do(self, action: Action, context: Context, approved: Collection[str], earlier: Sequence[str]) -> Output:
        """`earlier` are notes that the session's previous browser has left."""
        assert self._process
        self.last_call = context
        self._proxy.approved = list(map(hosts.parse, approved))
        request = await in_thread(self._request, action)
        try:
            reply = await self._process.ask(request, self._settings.timeout_seconds)
        except WorkerLostError as error:
            raise OutcomeUnknownError(f"The browser was closed, because {error}.") from None
        try:
            await in_thread(self._record, reply)
        except OSError as error:
            self._process.kill()
            raise OutcomeUnknownError(
                f"The browser was closed, as its state was not saved: {error.strerror}."
            ) from None
        self.seen = Reply(heading=reply.heading or self.seen.heading, snapshot=reply.snapshot or self.seen.snapshot)
        saved = await in_thread(files.save_all, reply, self._folder.scratch, context, self._sandbox, self._settings)
        refused, failures = self._proxy.take_refusals()
        notes = [*earlier, *reply.notes, *saved, *blocked_note(refused), *failures]
        return result_of(reply, notes, action if isinstance(action, Snapshot) else Snapshot(), context.output_cap)

    async def close(self) -> None:
        try:
            if self._process and self.is_open:
                with contextlib.suppress(WorkerLostError):
                    reply = await self._process.ask(Request(Close()), _CLOSE_SECONDS)
                    await in_thread(self._record_last, reply)
        finally:
            if self._process:
                await self._process.stop()
            await in_thread(self._folder.close)

    def _request(self, action: Action) -> Request:
        if isinstance(action, Click) and action.files:
            scratch, limit = self._folder.scratch, self._settings.max_file_bytes
            copies = files.copy_uploads(action.files, scratch, self._sandbox.home, limit, self._scanner.forms)
            action = Click(action.ref, copies)
        cookies = messages.cookies_in(self._profile.read())
        request = Request(action, self._folder.next_ref(), messages.changes_between(self._cookies, cookies))
        self._cookies = cookies
        return request

    def _record_last(self, reply: Reply) -> None:
        saved = files.save_all(reply, self._folder.scratch, self.last_call, self._sandbox, self._settings)
        self._profile.change(reply.changes)
        if notes := [*saved, *reply.notes]:
            self._folder.set_last_notes(LastNotes(self.last_call.turn, notes))

    def _record(self, reply: Reply) -> None:
        """Store the refs' count before the model sees them, so that no later browser gives out the same ones."""
        self._folder.set_next_ref(reply.next_ref)
        self._profile.change(reply.changes)
        self._cookies = messages.cookies_in(messages.changed(self._cookies, reply.changes))
