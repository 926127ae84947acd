"""A chat's session, and what goes to the model with each message, however the chat is shown."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from turnkeeper.commandline import output
from turnkeeper.core.entries import Compacted, CompactionFailed, Pending, TurnOptions
from turnkeeper.core.errors import ConflictError, NotFoundError
from turnkeeper.core.messages import User
from turnkeeper.core.people import session_name
from turnkeeper.core.text import one_line, size
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.cli import continuing, styling
from turnkeeper.interfaces.cli.chat import mentions
from turnkeeper.interfaces.cli.chat.picker import Picker
from turnkeeper.interfaces.cli.chat.shell import Escape, ShellCommand
from turnkeeper.interfaces.cli.chat.status import Status, measure
from turnkeeper.interfaces.cli.styling import Line
from turnkeeper.service.service import Service
from turnkeeper.store.conversations import PastConversation
from turnkeeper.store.filters import OPEN, TurnFilter
from turnkeeper.store.submission import Busy, Submission
from turnkeeper.system.threads import in_thread

LONGEST_RECAP = 3000  # characters of the last answer that are shown on resuming
_MOST_MENTIONED = 120_000  # bytes of files with one message
_LONGEST_OUTPUT = 20_000  # bytes of one command's output


class Request(NamedTuple):
    turn: str
    pending: Pending


class Resumed(NamedTuple):
    heading: str
    last: Turn | None  # the latest exchange that has ended
    open_turns: list[tuple[Turn, str]]  # now this chat's to show, each with the id of its last event so far


class Conversation:
    def __init__(
        self, service: Service, session: str | None, options: TurnOptions, *, can_ask: bool, has_shell: bool
    ) -> None:
        self.service, self.has_shell = service, has_shell
        self.session = None if session is None else session_name(session)  # A new session is named by its first turn.
        self.is_over = False
        self.asked: Request | None = None  # It is set only when shown, so that nothing unseen is approved.
        self.listed: Picker | None = None  # the list that `/resume NUMBER` refers to
        self.shell: ShellCommand | None = None  # the person's own command, while it runs
        self.notes: dict[str, list[Line]] = {}  # by turn, until it is shown: what went with its message
        self.compacts_next = False
        self._given, self._can_ask = options, can_ask
        self.choose(options)
        self._sent: list[Turn] = []
        self._compacting: set[str] = set()  # the turns that were asked to
        self._outputs: list[str] = []  # of the person's commands since the last message
        self._revived: PastConversation | None = None  # from before a reset. The next message copies it.

    @property
    def model(self) -> str:
        return self.service.engine.builder.model_name(self.options)

    @property
    def workspace(self) -> Path:
        return Path(self.options.workspace or ".")

    def choose(self, options: TurnOptions) -> None:
        self.options = self.service.engine.builder.choose(self.service.own_options(options))

    async def skills(self) -> dict[str, str]:
        return dict(await in_thread(self.service.engine.commands.skills, self.options))

    async def open_turns(self) -> list[Turn]:
        """The turns sent from this chat that have not ended, oldest first."""
        turns = [await self.service.turn(turn.id) for turn in self._sent]
        self._sent = [turn for turn in turns if turn.reason is None]
        return self._sent

    async def last_turn(self) -> str | None:
        """The latest turn of the history that the next message will join."""
        if self._revived:
            return await self.service.last_started(self._revived.session, self._revived.history)
        return await self.service.last_started(self.session) if self.session else None

    async def last_sent(self) -> str | None:
        """The latest message of the conversation, even from before a reset."""
        if not self.session:
            return await self.last_turn()
        return next((turn.id for turn in await self.service.turns(TurnFilter(self.session), 1)), None)

    async def status(self) -> Status:
        last = await self.last_turn()
        entries = await self.service.history(last) if last else []
        return await measure(self.service, self.options, self.session, entries)

    async def say(self, text: str, paths: Sequence[Path] = (), busy: Busy = "queue") -> Turn:
        """Send a message with the files that it mentions."""
        included = await mentions.include(self.service.engine, self.options, text, min(self._room, _MOST_MENTIONED))
        turn = await self.send(User(text), included.texts, [*paths, *included.attachments], busy)
        self.notes[turn.id] = included.notes
        return turn

    async def send(
        self, message: User, context: Sequence[str] = (), paths: Sequence[Path] = (), busy: Busy = "queue"
    ) -> Turn:
        told = len(self._outputs)  # A command may end while the message is being sent.
        # A message that joins a running turn begins none, so /compress waits for the one after it.
        compacts = self.compacts_next and not (busy == "steer" and await self.open_turns())
        submission = Submission(
            text="",
            context="\n".join(filter(None, [*self._outputs, *context])),
            session=self.session,
            options=self.options,
            can_ask=self._can_ask,
            busy=busy,
            compact=compacts,
        )
        if self._revived:
            submission = await continuing.copied_if_reset(self.service, self._revived, submission)
        async with self.service.attaching(submission.saying(message), paths=paths) as whole:
            turn = await self.service.turn((await self.service.submit(whole)).turn)
        if compacts:
            self._compacting.add(turn.id)
            self.compacts_next = False
        self.session, self._revived = turn.session, None
        del self._outputs[:told]
        self._sent.append(turn)
        return turn

    async def run(self, escape: Escape) -> None:
        """Run the person's own command, and keep its output for the next message."""
        if not escape.command:
            output.note("Write a command after the !, such as !git status. After !! the model is not told of it.")
            return
        if escape.only_changes_folder:
            output.note("Each ! command starts in the workspace, so cd does not last. Write !cd FOLDER && COMMAND.")
            return
        if not await in_thread(self.workspace.is_dir):  # A member's workspace is made on first use.
            await self.service.engine.builder.resolve(self.options, self.service.principal.origin)
        self.shell = shell = ShellCommand(escape)
        try:
            if not await shell.run(self.workspace):
                styling.show([Line(shell.ending, "yellow")])
        finally:
            self.shell = None
        if not shell.is_private:
            self._outputs.append(shell.report(self.service.engine.vault.scanner, min(self._room // 2, _LONGEST_OUTPUT)))
            while len(self._outputs) > 1 and sum(map(size, self._outputs)) > min(self._room, _MOST_MENTIONED):
                del self._outputs[0]
                output.note("There is too much output for one message, so the oldest command's is left out.", dim=True)

    async def reset(self) -> None:
        if self.shell:
            self.shell.is_private = True  # Its output belongs to the conversation that ends here.
            self.shell.interrupt()
        for turn in await self.open_turns():
            if turn.started_at is None:
                await self.service.stop(turn.id)
        if self.session:
            with contextlib.suppress(NotFoundError):  # The session has no turn yet.
                await self.service.reset(self.session)
        self._forget()

    async def resume_latest(self) -> Resumed:
        past = await continuing.latest(self.service, self._given)
        if not await continuing.was_just_ended(self.service, past):
            return await self.resume(past)
        self._enter(past)
        return Resumed("The latest conversation was ended with /new. /resume brings it back.", None, [])

    async def resume(self, past: PastConversation) -> Resumed:
        """Go on with a conversation, in this chat's workspace."""
        if self.shell or await self.open_turns():
            raise ConflictError("Something is still running in this conversation. Wait for it, or /stop it first.")
        self._enter(past)
        if not past.is_current:
            self.session, self._revived = None, past
        last = await self.last_turn()
        heading = f'Going on with "{one_line(past.title, 70)}".'
        if past.options.workspace and not past.is_imported and not continuing.is_in(past, str(self.workspace)):
            heading += f" It was in {one_line(past.options.workspace)}, and now works in {self.workspace}."
        adopted = [] if self._revived else await self._adopt_open_turns(past.session)
        shown = await self.service.turn(last, masked=True) if last else None
        return Resumed(heading, shown if shown and shown.reason else None, adopted)

    async def afterword(self, turn: Turn) -> list[Line]:
        """If the turn was to summarise the history and did not, say why."""
        if turn.id not in self._compacting:
            return []
        self._compacting.remove(turn.id)
        entries = (await self.service.record(turn.id)).entries
        if any(isinstance(entry, Compacted) for entry in entries):
            return []
        causes = [entry.why for entry in entries if isinstance(entry, CompactionFailed)]
        cause = causes[0] if causes else "there was too little to summarise" if turn.model_calls else "the turn ended"
        return [Line(f"The history was not summarised: {one_line(cause).rstrip('.')}.", "yellow")]

    @property
    def _room(self) -> int:
        """The bytes that may go with a message. At four to a token, they fill a quarter of the window."""
        return max(self.service.engine.builder.endpoint(self.options, 0).context_window, 4000)

    def _enter(self, past: PastConversation) -> None:
        self.choose(continuing.options_for(self.service, past, self._given))
        self._forget()
        self.session = past.session

    def _forget(self) -> None:
        self._revived, self._outputs, self.compacts_next = None, [], False

    async def _adopt_open_turns(self, session: str) -> list[tuple[Turn, str]]:
        turns = [turn for one in OPEN for turn in await self.service.turns(TurnFilter(session, status=one), 1000)]
        adopted = []
        for turn in sorted(turns, key=lambda turn: turn.created_at):
            seen = len((await self.service.record(turn.id)).entries) - 1
            try:
                await self.service.resume(turn.id, can_ask=self._can_ask)
            except ConflictError:
                output.note(f"Another process is running turn {turn.id}. A new message will wait for it.")
            else:
                self._sent.append(turn)
                adopted.append((turn, str(seen - bool(turn.pending))))  # A request that still stands is shown again.
        return adopted
