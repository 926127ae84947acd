"""`turnkeeper run`."""

import asyncio
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from turnkeeper.commandline import flags
from turnkeeper.commandline.opening import open_service
from turnkeeper.commandline.signals import Signals
from turnkeeper.core.entries import TurnOptions
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.interfaces.cli import asking, continuing, foreground
from turnkeeper.interfaces.cli.progress import Progress
from turnkeeper.store.submission import Submission
from turnkeeper.system.decoding import text_lines


def command(
    prompt: Annotated[str | None, typer.Argument(help="The message. Absent or -: standard input.")] = None,
    file: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Attach a file. Repeat it for more.")] = None,
    session: flags.Session = None,
    latest: flags.Continue = False,
    as_json: flags.Json = False,
    max_steps: flags.MaxSteps = None,
    model: flags.Model = None,
    agent: flags.Agent = None,
    encoding: flags.Encoding = None,
    user: flags.User = None,
) -> None:
    if latest and session is not None:
        raise InvalidInputError("--continue and --session each choose the conversation. Give only one of them.")
    if prompt is None and os.isatty(0):
        raise InvalidInputError('There is no message. Write `turnkeeper run "MESSAGE"`, or use `turnkeeper chat`.')
    if encoding is not None and prompt not in (None, "-"):
        raise InvalidInputError("--encoding is for a message on standard input. Leave it out, or pipe the message in.")
    if prompt is None or prompt == "-":
        prompt = "".join(text_lines(io.BytesIO(sys.stdin.buffer.read()), "Standard input", encoding)).rstrip()
    options = TurnOptions(model=model, max_steps=max_steps, agent=agent)
    submission = Submission(text=prompt, session=session, options=options, can_ask=asking.can_ask())
    asyncio.run(_run(submission, file or [], user, latest=latest, as_json=as_json))


async def _run(submission: Submission, files: list[Path], user: str | None, *, latest: bool, as_json: bool) -> None:
    async with open_service(user=user) as service:
        if latest:
            past = await continuing.latest(service, submission.options)
            options = continuing.options_for(service, past, submission.options)
            submission = replace(submission, session=past.session, options=options)
            if not await continuing.was_just_ended(service, past):
                submission = await continuing.copied_if_reset(service, past, submission)
        foreground.warn_if_unsandboxed(service, submission.options)
        async with service.attaching(submission, paths=files) as whole:
            with Signals() as signals:
                admitted = await service.submit(whole)
                turn = await foreground.attend(service, admitted.turn, signals, None if as_json else Progress())
        if turn.reason:  # Print before closing, so that a slow hook does not delay the answer.
            await foreground.report_with_files(service, turn, as_json)
    if turn.reason is None:
        turn = await foreground.as_left(turn)
        foreground.report(turn, as_json)
    raise typer.Exit(foreground.exit_status(turn, signals))
