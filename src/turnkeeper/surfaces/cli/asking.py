"""Putting an approval or a question to the person at the terminal."""

import asyncio
import contextlib
import os
import re
import sys
import termios

from turnkeeper.core.entries import Pending
from turnkeeper.core.errors import ConflictError, StoreError
from turnkeeper.core.text import spelled_out
from turnkeeper.runtime.commands import verdict_in
from turnkeeper.runtime.engine import Engine
from turnkeeper.surfaces.cli import output

CUES = {"approval": "Allow? [y/n] ", "question": "Your answer: "}


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def request(pending: Pending) -> str:
    """Runs of blank lines are counted, or they could push the start of a command off the screen."""
    return re.sub(r"\s{80,}|(?:[ \t]*\n){4,}", _counted, spelled_out(pending.prompt))


def _counted(blank: re.Match[str]) -> str:
    return f" [{len(blank[0])} blank characters]" + ("\n" if "\n" in blank[0] else " ")


async def reply(engine: Engine, turn: str, pending: Pending, line: str) -> bool:
    """Decide by what was typed. False if it has to be asked again."""
    approve, answer = verdict_in(line), None
    if pending.kind == "question":
        approve, answer = None, _chosen(pending, line.strip())
    if approve is None and not answer:
        return False
    try:
        with contextlib.suppress(ConflictError):  # it has just expired, or was decided elsewhere
            await engine.decide(turn, pending.id, approve=approve, answer=answer)
    except StoreError as error:
        output.tell(str(error))
        return False
    return True


def _chosen(pending: Pending, answer: str) -> str:
    choices: list[str] = pending.arguments.get("choices") or []
    return {str(number): choice for number, choice in enumerate(choices, 1)}.get(answer, answer)


async def ask(engine: Engine, turn: str, pending: Pending) -> None:
    """On standard input and error. The end of input is a no."""
    with contextlib.suppress(termios.error):
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed ahead is no reply to this
    output.tell(request(pending))
    while line := await _read_line(CUES[pending.kind]):
        if await reply(engine, turn, pending, line):
            return
    with contextlib.suppress(ConflictError):
        await engine.decide(turn, pending.id, approve=False)


async def _read_line(cue: str) -> str:
    """No thread, as one that was abandoned would swallow the next line. A terminal gives a line at a time."""
    loop, readable, line = asyncio.get_running_loop(), asyncio.Event(), ""
    output.tell(cue, end="")
    loop.add_reader(0, readable.set)
    try:
        await readable.wait()
        with contextlib.suppress(OSError):  # the terminal is gone
            line = os.read(0, 65536).decode(sys.stdin.encoding, "replace")
        return line
    finally:
        loop.remove_reader(0)
        if not line.endswith("\n"):
            output.tell("")
