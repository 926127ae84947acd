"""`turnkeeper chat`."""

import asyncio
import io
import os
import shlex

import typer
from rich.console import Console

from turnkeeper.commandline import flags, output
from turnkeeper.commandline.opening import open_service
from turnkeeper.commandline.signals import Signals
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError, TurnkeeperError
from turnkeeper.core.turns import Turn
from turnkeeper.interfaces.cli import asking, foreground
from turnkeeper.interfaces.cli.chat import screen
from turnkeeper.interfaces.cli.chat.conversation import Conversation
from turnkeeper.system.threads import in_thread


async def command(
    session: flags.Session = None,
    max_steps: flags.MaxSteps = None,
    model: flags.Model = None,
    agent: flags.Agent = None,
    user: flags.User = None,
) -> None:
    options = TurnOptions(model=model, max_steps=max_steps, agent=agent)
    has_screen = asking.can_ask() and os.isatty(1) and not Console().is_dumb_terminal
    async with open_service(user=user) as service:
        conversation = Conversation(service, session, options, can_ask=asking.can_ask())
        output.note(f"Chatting with {conversation.model}. /help lists the commands.\n", dim=True)
        foreground.warn_if_unsandboxed(service, options)
        with Signals() as signals:
            await (screen.converse if has_screen else _line_by_line)(conversation, signals)
        left = await conversation.open_turns()
    for turn in left:
        foreground.report(await foreground.as_left(turn))
    if conversation.session:
        again = ["--session", conversation.session, *(["--user", user] if user else [])]
        output.note(f"Come back with: turnkeeper chat {shlex.join(again)}", dim=True)
    raise typer.Exit(0 if conversation.is_over or not signals.last else 128 + signals.last)


async def _line_by_line(conversation: Conversation, signals: Signals) -> None:
    """Chat over a pipe or a plain terminal. Each line is run to its end, as by `run`, before the next is read."""
    lines = io.FileIO(0, closefd=False)  # It is unbuffered, so an abandoned read holds no lock when Python exits.
    while not conversation.is_over:
        if asking.can_ask():
            output.note("> ", end="")
        reading: asyncio.Future[bytes] = in_thread(lines.readline)
        if await signals.during(reading):
            return
        try:
            response = await conversation.handle(_decoded(reading.result()) if reading.result() else "/quit")
        except TurnkeeperError as error:
            output.note(str(error))
            continue
        if isinstance(response, Turn):
            turn = await foreground.attend(conversation.service, response.id, signals, quiet=False)
            if turn.reason is None:
                return
            await foreground.report_with_files(conversation.service, turn)
        elif response:
            output.say(response)


def _decoded(line: bytes) -> str:
    try:
        return line.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError("That line is not UTF-8, so it was not sent. Convert the input with iconv.") from None
