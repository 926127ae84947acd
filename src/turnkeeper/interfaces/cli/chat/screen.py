"""The chat on a terminal. The prompt stays open while a turn runs, and what is final is printed above it."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Awaitable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.application import get_app_session
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.patch_stdout import StdoutProxy

from turnkeeper.commandline.signals import Signals
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.text import clean, one_line
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.cli import asking
from turnkeeper.interfaces.cli.chat import commands
from turnkeeper.interfaces.cli.chat.completion import ChatCompleter
from turnkeeper.interfaces.cli.chat.conversation import Conversation, Resumed
from turnkeeper.interfaces.cli.chat.history import InputHistory
from turnkeeper.interfaces.cli.chat.picker import Picker
from turnkeeper.interfaces.cli.chat.replies import Replies, say
from turnkeeper.interfaces.cli.chat.shell import escape_in
from turnkeeper.interfaces.cli.chat.status import Status
from turnkeeper.store.conversations import PastConversation
from turnkeeper.views.events import Event

_REDRAW_SECONDS = 0.05
_MEASURE_SECONDS = 0.5  # between two measurements of the context, each of which reads the whole history
_TICK_SECONDS = 0.2  # between redraws of a shell command's unfinished line
_PICKER_ROWS = 10


async def converse(conversation: Conversation, signals: Signals, opening: commands.Response) -> None:
    """Run the chat until the person leaves, or a signal other than Ctrl-C arrives."""
    engine = conversation.service.engine
    history = InputHistory(engine.home.path, conversation.service)
    earlier = await history.lines(engine.vault.scanner)
    with _printing_above_the_prompt():
        screen = Screen(conversation, history, earlier)
        running = asyncio.create_task(screen.run(opening))
        while await signals.during(running) is signal.SIGINT:
            screen.interrupt()
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running
    await history.save(conversation.session)


@contextlib.contextmanager
def _printing_above_the_prompt() -> Iterator[None]:
    terminal = get_app_session().output
    if isinstance(terminal, Vt100_Output):
        terminal.enable_cpr = False  # Otherwise each printed line waits for the terminal to report its cursor.
    with (
        StdoutProxy(_REDRAW_SECONDS, raw=True) as above,
        contextlib.redirect_stdout(above),
        contextlib.redirect_stderr(above),
    ):
        yield


class _Keyboard(Vt100Input):
    def cooked_mode(self) -> contextlib.AbstractContextManager[None]:
        """Stay in raw mode while printing above the prompt. In cooked mode a keypress would be echoed or lost."""
        return contextlib.nullcontext()


class Screen:
    def __init__(self, conversation: Conversation, history: InputHistory, earlier: list[str]) -> None:
        self._conversation, self._history = conversation, history
        self._replies = Replies(conversation, self._on_event)
        self._lines: asyncio.Queue[str | PastConversation] = asyncio.Queue()
        self._behind_the_shell: asyncio.Queue[str] = asyncio.Queue()  # its commands, and the messages typed after one
        self._waiting_for_the_shell = 0
        self._turns: asyncio.Queue[tuple[Turn, str | None] | None] = asyncio.Queue()
        self._picker: Picker | None = None  # while it is open, the input narrows its list
        self._status, self._is_stale = Status(conversation.model), asyncio.Event()
        self._prompt: PromptSession[str] = PromptSession(
            self._above_the_cursor,
            history=InMemoryHistory(earlier),
            completer=ChatCompleter(conversation),
            complete_while_typing=False,
            key_bindings=self._keys(),
            erase_when_done=True,
            input=_Keyboard(sys.stdin),
        )
        self._buffer = self._prompt.default_buffer
        self._buffer.accept_handler = self._accept
        self._buffer.on_text_changed += lambda buffer: self._picker.narrow(buffer.text) if self._picker else None
        self._prompt.app.min_redraw_interval = self._prompt.app.ttimeoutlen = _REDRAW_SECONDS

    async def run(self, opening: commands.Response) -> None:
        prompting = self._prompt.prompt_async(
            handle_sigint=False, set_exception_handler=False, pre_run=lambda: self._show(opening)
        )
        workers = (self._handle_lines(), self._run_shell_commands(), self._show_turns(), self._measure())
        tasks = [asyncio.create_task(work) for work in (prompting, *workers)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(EOFError):  # The terminal is gone.
                done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def interrupt(self) -> None:
        if self._picker:
            self._close_picker(None)
        elif self._conversation.shell:
            self._conversation.shell.interrupt()
        elif self._buffer.text and not self._replies.turn:
            self._buffer.reset()
        else:
            self._lines.put_nowait("/stop")

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        is_empty, is_picking = Condition(lambda: not self._buffer.text), Condition(lambda: bool(self._picker))
        is_completing = Condition(lambda: bool((state := self._buffer.complete_state) and state.current_completion))
        keys.add("c-c")(lambda _: self.interrupt())
        keys.add("c-d", filter=is_empty)(lambda _: self._lines.put_nowait("/quit"))
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        keys.add("enter", filter=is_completing)(lambda _: setattr(self._buffer, "complete_state", None))
        keys.add("enter", filter=is_picking)(lambda _: self._pick())
        keys.add("escape", filter=is_picking, eager=True)(lambda _: self._close_picker(None))
        steps = {"up": -1, "c-p": -1, "down": 1, "c-n": 1, "tab": 1, "pageup": -_PICKER_ROWS, "pagedown": _PICKER_ROWS}
        for key, step in steps.items():
            keys.add(key, filter=is_picking)(lambda _, step=step: self._move(step))
        return keys

    def _accept(self, buffer: Buffer) -> bool:
        self._lines.put_nowait(clean(buffer.text))
        return False  # This clears the text, and the prompt stays open.

    def _move(self, step: int) -> None:
        if self._picker:
            self._picker.move(step)

    def _pick(self) -> None:
        if self._picker and self._picker.matches:
            self._close_picker(self._picker.matches[self._picker.place])

    def _close_picker(self, chosen: PastConversation | None) -> None:
        self._picker = self._conversation.listed = None
        self._buffer.reset()
        if chosen:
            self._lines.put_nowait(chosen)

    async def _handle_lines(self) -> None:
        while True:
            line, asked = await self._lines.get(), self._conversation.asked
            if not isinstance(line, str):
                await self._respond(self._conversation.resume(line))
            elif await commands.is_own(self._conversation, line) and not self._would_overtake_the_shell(line):
                if commands.stops_the_work(line):
                    self._cancel_what_waits_for_the_shell()
                await self._respond(self._handled(line))
            elif self._picker:  # The line was typed before the list had opened.
                self._picker.narrow(line)
                self._pick()
            elif asked and not (escape_in(line) or commands.is_slashed(line)):
                say(asking.cue(asked.pending) + line)
                await self._respond(self._reply(line))
            elif self._waiting_for_the_shell or escape_in(line):
                self._waiting_for_the_shell += 1
                self._behind_the_shell.put_nowait(line)
            else:
                await self._respond(self._handled(line))

    def _would_overtake_the_shell(self, line: str) -> bool:
        return bool(self._waiting_for_the_shell) and commands.begins_a_turn(line, is_busy=bool(self._replies.turn))

    def _cancel_what_waits_for_the_shell(self) -> None:
        while not self._behind_the_shell.empty():
            self._waiting_for_the_shell -= 1
            say(f"Cancelled: {self._behind_the_shell.get_nowait()}", "yellow")

    async def _run_shell_commands(self) -> None:
        """A message that is typed while a command runs waits here, so that the output goes with it."""
        while True:
            responding = asyncio.ensure_future(self._respond(self._handled(await self._behind_the_shell.get())))
            try:
                while not (await asyncio.wait([responding], timeout=_TICK_SECONDS))[0]:
                    self._prompt.app.invalidate()
                responding.result()
            finally:
                responding.cancel()
            self._waiting_for_the_shell -= 1

    async def _reply(self, line: str) -> None:
        if asked := self._conversation.asked:
            await asking.reply(self._conversation.service, asked.turn, asked.pending, line)

    async def _handled(self, line: str) -> commands.Response:
        conversation = self._conversation
        if conversation.is_over:
            return None
        is_a_command = bool(escape_in(line)) or await commands.is_own(conversation, line)
        if is_a_command:
            say(f"> {line}", "bold")
        if is_a_command and commands.is_worth_recalling(line):
            self._history.add_command(line, conversation.service.engine.vault.scanner)
        response = await commands.handle(conversation, line)
        if isinstance(response, Turn) and not is_a_command:
            self._history.add_message(line, response.id)
        if conversation.session:  # Until then, commands have no session to be deleted with.
            await self._history.save(conversation.session)
        return response

    async def _respond(self, responding: Awaitable[commands.Response]) -> None:
        try:
            self._show(await responding)
        except TurnkeeperError as error:
            say(f"{error}\n", "yellow")
        self._prompt.app.invalidate()

    def _show(self, response: commands.Response) -> None:
        self._is_stale.set()
        match response:
            case Turn():
                self._turns.put_nowait((response, None))
            case Resumed(heading, last, open_turns):
                say(f"{heading}\n", "dim")
                if last:
                    self._replies.recap(last)
                for one in open_turns:
                    self._turns.put_nowait(one)
            case Picker():
                self._picker = response
                self._buffer.text = response.words + self._buffer.text
                self._buffer.cursor_position = len(self._buffer.text)
            case str():
                say(f"{response}\n")
            case None:
                if self._conversation.is_over:
                    self._turns.put_nowait(None)

    async def _show_turns(self) -> None:
        while queued := await self._turns.get():
            await self._replies.follow(*queued)
            self._prompt.app.invalidate()

    def _on_event(self, event: Event) -> None:
        if event.name != "text.delta":
            self._is_stale.set()
        self._prompt.app.invalidate()

    async def _measure(self) -> None:
        while await self._is_stale.wait():
            self._is_stale.clear()
            try:
                self._status = await self._conversation.status()
            except (TurnkeeperError, OSError):  # A turn or /status reports the cause.
                self._status = Status(self._conversation.model)
            self._prompt.app.invalidate()
            await asyncio.sleep(_MEASURE_SECONDS if self._replies.turn else 0)

    def _above_the_cursor(self) -> StyleAndTextTuples:
        conversation, turn, size = self._conversation, self._replies.turn, self._prompt.output.get_size()
        width = size.columns - 1
        if self._picker:
            return _list_of(self._picker, width, max(min(size.rows - 3, _PICKER_ROWS), 1))
        status: StyleAndTextTuples = [("dim", f"{self._status.line(width)}\n"), ("bold", "> ")]
        if shell := conversation.shell:
            unfinished = one_line(shell.unfinished_line[-width:], width)
            return [
                ("", unfinished and f"{unfinished}\n"),
                ("italic", "Running your command. Ctrl-C stops it.\n"),
                *status,
            ]
        if turn is None:
            return status
        if asked := conversation.asked:
            return [("bold", asking.cue(asked.pending))]
        queued = f", {self._turns.qsize()} queued" if self._turns.qsize() else ""
        doing = "Working" if turn.started_at else "Waiting to start"
        return [*self._replies.unsettled(), ("italic", f"{doing}{queued}. Ctrl-C stops.\n"), *status]


def _list_of(picker: Picker, width: int, rows: int) -> StyleAndTextTuples:
    first = max(picker.place - rows + 1, 0)
    lines: StyleAndTextTuples = [
        ("reverse", f"▸ {row}\n") if place == picker.place else ("", f"  {row}\n")
        for place, row in enumerate((picker.row(one, width - 2) for one in picker.matches[first : first + rows]), first)
    ]
    where = f"{picker.place + 1} of {len(picker.matches)}" if picker.matches else "Nothing matches"
    advice = one_line(f"{where}. Type to filter. Enter resumes, Esc cancels.", width)
    return [*lines, ("dim", f"{advice}\n"), ("bold", "Resume: ")]
