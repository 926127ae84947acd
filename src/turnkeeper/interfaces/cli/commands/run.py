"""`turnkeeper run`."""

import asyncio
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from turnkeeper.commandline import flags
from turnkeeper.commandline.opening import open_service
from turnkeeper.commandline.signals import Signals
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.interfaces.cli import asking, foreground
from turnkeeper.store.submission import Submission
from turnkeeper.system.decoding import text_lines


def command(
    prompt: Annotated[str | None, typer.Argument(help="The message. Absent or -: standard input.")] = None,
    file: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Attach a file. Repeat it for more.")] = None,
    session: flags.Session = None,
    as_json: flags.Json = False,
    max_steps: flags.MaxSteps = None,
    model: flags.Model = None,
    agent: flags.Agent = None,
    encoding: flags.Encoding = None,
    user: flags.User = None,
) -> None:
    if prompt is None and os.isatty(0):
        raise InvalidInputError('There is no message. Write `turnkeeper run "MESSAGE"`, or use `turnkeeper chat`.')
    if encoding is not None and prompt not in (None, "-"):
        raise InvalidInputError("--encoding is for a message on standard input. Leave it out, or pipe the message in.")
    if prompt is None or prompt == "-":
        prompt = "".join(text_lines(io.BytesIO(sys.stdin.buffer.read()), "Standard input", encoding)).rstrip()
    asyncio.run(
        _run(prompt, file or [], user, session, TurnOptions(model=model, max_steps=max_steps, agent=agent), as_json)
    )


async def _run(
    text: str, files: list[Path], user: str | None, session: str | None, options: TurnOptions, as_json: bool
) -> None:
    async with open_service(user=user) as service:
        foreground.warn_if_unsandboxed(service, options)
        submission = Submission(text=text, session=session, options=options, can_ask=asking.can_ask())
        async with service.attaching(submission, paths=files) as whole:
            with Signals() as signals:
                turn = await foreground.attend(service, (await service.submit(whole)).turn, signals, quiet=as_json)
        if turn.reason:  # Print before closing, so that a slow hook does not delay the answer.
            await foreground.report_with_files(service, turn, as_json)
    if turn.reason is None:
        turn = await foreground.as_left(turn)
        foreground.report(turn, as_json)
    raise typer.Exit(foreground.exit_status(turn, signals))
