"""The chat over a pipe or a plain terminal. Each line is run to its end, as by `run`, before the next is read."""

import asyncio
import io
import signal
import sys

from turnkeeper.commandline import output
from turnkeeper.commandline.signals import Signals
from turnkeeper.core.errors import InvalidInputError, TurnkeeperError
from turnkeeper.core.text import clip, one_line
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.cli import asking, foreground, styling
from turnkeeper.interfaces.cli.chat import commands
from turnkeeper.interfaces.cli.chat.conversation import LONGEST_RECAP, Conversation, Resumed
from turnkeeper.interfaces.cli.chat.picker import Picker
from turnkeeper.interfaces.cli.progress import Progress
from turnkeeper.system.threads import in_thread


class _LeftError(Exception):
    """A signal has ended the chat."""


async def converse(conversation: Conversation, signals: Signals, opening: commands.Response) -> None:
    """After `--resume` has printed its list, each line is taken as the choice until one is made."""
    # It is unbuffered, so an abandoned read holds no lock when Python exits.
    lines = io.FileIO(sys.stdin.fileno(), closefd=False)
    is_choosing = isinstance(opening, Picker)
    try:
        await _show(conversation, opening, signals)
        while not conversation.is_over:
            if asking.can_ask():
                output.note("> ", end="")
            reading: asyncio.Future[bytes] = in_thread(lines.readline)
            if await signals.during(reading):
                return
            try:
                line = _decoded(reading.result()) if reading.result() else "/quit"
                is_a_choice = is_choosing and line.strip() and not commands.is_slashed(line)
                response = await _handled(conversation, f"/resume {line}" if is_a_choice else line, signals)
            except TurnkeeperError as error:
                output.note(str(error))
                continue
            is_choosing &= not isinstance(response, Resumed | Turn) and line.strip() != "/new"
            await _show(conversation, response, signals)
    except _LeftError:
        return


async def _handled(conversation: Conversation, line: str, signals: Signals) -> commands.Response:
    handling = asyncio.create_task(commands.handle(conversation, line))
    while arrived := await signals.during(handling):
        if arrived is not signal.SIGINT or not conversation.shell:
            handling.cancel()
            await asyncio.wait([handling])
            raise _LeftError
        conversation.shell.interrupt()
    return handling.result()


async def _show(conversation: Conversation, response: commands.Response, signals: Signals) -> None:
    match response:
        case Turn():
            await _attend(conversation, response, None, signals)
        case Resumed(heading, last, open_turns):  # Standard output has only new answers.
            output.note(heading, dim=True)
            if last:
                answer = last.answer.text if last.answer else last.notice or ""
                output.note(f"> {one_line(last.input)}\n{clip(answer, LONGEST_RECAP)}".strip(), dim=True)
            for turn, after in open_turns:
                output.note(f"> {one_line(turn.input)}", dim=True)
                await _attend(conversation, turn, after, signals)
        case Picker():
            output.say(response.numbered())
        case str() if response:
            output.say(response)
        case _:
            pass


async def _attend(conversation: Conversation, turn: Turn, after: str | None, signals: Signals) -> None:
    styling.show(conversation.notes.pop(turn.id, []))
    turn = await foreground.attend(conversation.service, turn.id, signals, Progress(with_diffs=True), after)
    if turn.reason is None:
        raise _LeftError
    styling.show(await conversation.afterword(turn))
    await foreground.report_with_files(conversation.service, turn)


def _decoded(line: bytes) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError("That line is not UTF-8, so it was not sent. Convert the input with iconv.") from None
