"""`turnkeeper chat`."""

import os
import shlex
import sys
from typing import Annotated

import typer
from rich.console import Console

from turnkeeper.commandline import flags, output
from turnkeeper.commandline.opening import open_service
from turnkeeper.commandline.signals import Signals
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.interfaces.cli import asking, foreground
from turnkeeper.interfaces.cli.chat import commands, lines, screen
from turnkeeper.interfaces.cli.chat.conversation import Conversation


async def command(
    title: Annotated[list[str] | None, typer.Argument(help="With --resume: words of the conversation's title.")] = None,
    session: flags.Session = None,
    latest: flags.Continue = False,
    resume: Annotated[bool, typer.Option("--resume", "-r", help="Choose an earlier conversation.")] = False,
    shell: Annotated[bool, typer.Option("--shell", help="Run !COMMAND even in piped input.")] = False,
    max_steps: flags.MaxSteps = None,
    model: flags.Model = None,
    agent: flags.Agent = None,
    user: flags.User = None,
) -> None:
    if latest + resume + (session is not None) > 1:
        raise InvalidInputError("--continue, --resume and --session each choose the conversation. Give only one.")
    if title and not resume:
        raise InvalidInputError(
            'Words after `chat` need --resume. To send one message, use `turnkeeper run "MESSAGE"`.'
        )
    options = TurnOptions(model=model, max_steps=max_steps, agent=agent)
    has_screen = asking.can_ask() and os.isatty(1) and not Console().is_dumb_terminal
    async with open_service(user=user) as service:
        chat = Conversation(service, session, options, can_ask=asking.can_ask(), has_shell=shell or sys.stdin.isatty())
        with Signals() as signals:
            opening = await commands.resume(chat, " ".join(title or ())) if resume else None
            if latest:
                opening = await chat.resume_latest()
            output.note(f"Chatting with {chat.model}, in {chat.workspace}. /help lists the commands.\n", dim=True)
            foreground.warn_if_unsandboxed(service, chat.options)
            await (screen.converse if has_screen else lines.converse)(chat, signals, opening)
        left = await chat.open_turns()
    for turn in left:
        foreground.report(await foreground.as_left(turn))
    if chat.compacts_next:
        output.note("The history was not summarised, because no message followed /compress.")
    if chat.session:
        chosen = {
            "--session": chat.session,
            "--user": user,
            "--agent": chat.options.agent,
            "--model": chat.options.model,
        }
        again = [word for flag, value in chosen.items() if value for word in (flag, value)]
        output.note(f"Come back with: turnkeeper chat {shlex.join(again)}", dim=True)
    raise typer.Exit(0 if chat.is_over or not signals.last else 128 + signals.last)
