"""The chat on a terminal. The prompt stays open while a turn runs, and what is final is printed above it."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Iterator

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import get_app_session
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples, to_formatted_text
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.patch_stdout import StdoutProxy
from rich.console import Console
from rich.text import Text

from turnkeeper.commandline import output, wording
from turnkeeper.commandline.signals import Signals
from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.core.text import clean
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.cli import asking
from turnkeeper.interfaces.cli.chat.conversation import COMMANDS, Conversation, Request, is_command
from turnkeeper.interfaces.cli.chat.markdown import Stream, rendered
from turnkeeper.interfaces.cli.foreground import paths_of_files
from turnkeeper.views.events import Event

_REDRAW_SECONDS = 0.05


async def converse(conversation: Conversation, signals: Signals) -> None:
    """Run the chat until the person leaves, or a signal other than Ctrl-C arrives."""
    with _printing_above_the_prompt():
        screen = Screen(conversation)
        running = asyncio.create_task(screen.run())
        while await signals.during(running) is signal.SIGINT:
            screen.interrupt()
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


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
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._console = Console(stderr=True)
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        self._turns: asyncio.Queue[Turn | None] = asyncio.Queue()
        self._turn: Turn | None = None  # the turn that is being shown
        self._stream = Stream()
        self._asides: list[str] = []  # the turn's earlier texts, which are on the screen and may begin its answer
        self._prompt: PromptSession[str] = PromptSession(  # History stays in memory: messages may hold secrets.
            self._above_the_cursor,
            completer=WordCompleter([f"/{name}" for name in COMMANDS], sentence=True),
            complete_while_typing=False,
            key_bindings=self._keys(),
            erase_when_done=True,
            input=_Keyboard(sys.stdin),
        )
        self._prompt.default_buffer.accept_handler = self._accept
        self._prompt.app.min_redraw_interval = _REDRAW_SECONDS

    async def run(self) -> None:
        prompting = self._prompt.prompt_async(handle_sigint=False, set_exception_handler=False)
        tasks = [asyncio.create_task(work) for work in (prompting, self._handle_lines(), self._show_turns())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(EOFError):  # The terminal is gone.
                done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def interrupt(self) -> None:
        if self._prompt.default_buffer.text and not self._turn:
            self._prompt.default_buffer.reset()
        else:
            self._lines.put_nowait("/stop")

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()
        is_empty = Condition(lambda: not self._prompt.default_buffer.text)
        keys.add("c-c")(lambda _: self.interrupt())
        keys.add("c-d", filter=is_empty)(lambda _: self._lines.put_nowait("/quit"))
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        return keys

    def _accept(self, buffer: Buffer) -> bool:
        line = clean(buffer.text)
        if is_command(line):
            self._print(f"> {line}", "bold")
        self._lines.put_nowait(line)
        return False  # This clears the text, and the prompt stays open.

    async def _handle_lines(self) -> None:
        while True:
            try:
                await self._handle(await self._lines.get())
            except TurnkeeperError as error:
                self._print(f"{error}\n", "yellow")
            self._prompt.app.invalidate()

    async def _handle(self, line: str) -> None:
        if (asked := self._conversation.asked) and not is_command(line):
            self._print(asking.cue(asked.pending) + line)
            await asking.reply(self._conversation.service, asked.turn, asked.pending, line)
            return
        match await self._conversation.handle(line):
            case Turn() as turn:
                self._turns.put_nowait(turn)
            case str() as text:
                self._print(f"{text}\n")
            case None:
                if self._conversation.is_over:
                    self._turns.put_nowait(None)

    async def _show_turns(self) -> None:
        while turn := await self._turns.get():
            self._turn, self._asides = turn, []
            self._print(f"> {turn.input}\n", "bold")
            async with contextlib.aclosing(self._conversation.service.events(turn.id)) as events:
                async for event in events:
                    await self._show(event)
                    self._prompt.app.invalidate()
            self._turn = None

    async def _show(self, event: Event) -> None:
        if event.name == "text.delta":
            self._print_markdown(self._stream.add(event.data["text"]))
            return
        self._turn = turn = await self._conversation.service.turn(event.turn)
        stream, self._stream = self._stream, Stream()
        streamed = stream.text.strip()
        answer = self._after_asides(turn.answer.text, streamed) if event.name == "turn.ended" and turn.answer else None
        if event.name != "text.reset" and answer in (None, streamed):
            self._print_markdown(stream.rest)
            self._asides.append(streamed)
        else:
            if stream.settled:
                self._print("The text above was withdrawn.\n", "dim")
            self._print_markdown(answer or "")
        if line := wording.progress(event):
            self._print(line, "dim")
        pending = turn.pending if event.name == "turn.waiting" else None
        self._conversation.asked = Request(turn.id, pending) if pending else None
        if pending:
            self._print(asking.request(pending), "yellow")
        for path in await paths_of_files(self._conversation.service, turn) if event.name == "turn.ended" else ():
            self._print(f"{path}\n", "cyan")
        if event.name == "turn.ended" and (notice := wording.notice(turn)):
            self._print(f"{notice}\n", "yellow")

    def _after_asides(self, answer: str, streamed: str) -> str:
        rest = answer.strip()
        for aside in self._asides:
            if rest != streamed and f"{rest}\n\n".startswith(f"{aside}\n\n"):
                rest = rest.removeprefix(aside).strip()
        return rest

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(Text(output.plain(text), style), soft_wrap=True)

    def _print_markdown(self, text: str) -> None:
        if text.strip():
            print(rendered(self._console, text), end="\n\n", file=sys.stderr)

    def _above_the_cursor(self) -> StyleAndTextTuples:
        if self._turn is None:
            return [("bold", "> ")]
        if asked := self._conversation.asked:
            return [("bold", asking.cue(asked.pending))]
        queued = f", {self._turns.qsize()} queued" if self._turns.qsize() else ""
        doing = "Working" if self._turn.started_at else "Waiting to start"
        return [*self._unsettled(), ("italic", f"{doing}{queued}. Ctrl-C stops.\n"), ("bold", "> ")]

    def _unsettled(self) -> StyleAndTextTuples:
        """The end of the block that is streaming in. A long block is shown raw, because styling it is slow."""
        text, rows = self._stream.rest, max(self._console.height - 6, 1)
        if not text.strip():
            return []
        if text.count("\n") < rows and len(text) < rows * self._console.width:
            lines = rendered(self._console, text).split("\n")
        else:
            tail = Text(output.plain(text[-rows * self._console.width :]))
            lines = [line.plain for line in tail.wrap(self._console, self._console.width)]
        return to_formatted_text(ANSI("\n".join(lines[-rows:]) + "\n\n"))
