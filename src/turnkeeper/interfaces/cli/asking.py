"""Putting an approval or a question to the person at the terminal."""

import asyncio
import contextlib
import os
import re
import sys
import termios

from turnkeeper.commandline import output
from turnkeeper.core.entries import Pending
from turnkeeper.core.errors import ConflictError, InvalidInputError, StoreError
from turnkeeper.core.text import spelled_out
from turnkeeper.core.turns import Decision
from turnkeeper.interfaces.cli import styling
from turnkeeper.interfaces.cli.styling import Line
from turnkeeper.runtime.commands import approval_with, command_in, decision_in, denial_with
from turnkeeper.service.service import Service
from turnkeeper.views import phrases

# "No" needs punctuation before its reason, since "no problem" is no denial.
_NO_WITH_A_REASON = re.compile(r"(?:no?\s*[,:;.]|n\s)\s*(.+)", re.IGNORECASE | re.DOTALL)
_REMEMBERED = "Remembered. To take it back: turnkeeper approvals list, then turnkeeper approvals revoke ID."
_FEW_WORDS = 60
_EDITING_TOOLS = ("patch", "write_file")  # In a command, a line that begins with a minus sign is no deletion.


def can_ask() -> bool:
    return os.isatty(0) and os.isatty(2)


def request(pending: Pending) -> list[Line]:
    """The request's text. Long blank runs are replaced by a count, so they cannot push a command off the screen."""
    if pending.tool not in _EDITING_TOOLS:
        return [Line(_without_long_blanks(spelled_out(pending.prompt)), "yellow")]
    lines = styling.diff_lines(pending.prompt, heading="yellow")
    return [Line(_without_long_blanks(text), style) for text, style in lines]


def _without_long_blanks(text: str) -> str:
    return re.sub(r"\s{80,}|(?:[ \t]*\n){4,}", _counted, text)


def cue(pending: Pending) -> str:
    if pending.kind == "question":
        return "Your answer: "
    offers = "".join(f"a = always {phrases.rule(rule, _FEW_WORDS)}\n" for rule in pending.rules)
    return f"{offers}Allow? [y/n{'/a' if offers else ''}] "


def _counted(blank: re.Match[str]) -> str:
    return f" [{len(blank[0])} blank characters]" + ("\n" if "\n" in blank[0] else " ")


async def reply(service: Service, turn: str, pending: Pending, line: str) -> bool:
    """Apply the typed line as a decision. Return False if the person has to be asked again."""
    try:
        if decision := _decision_in(pending, line.strip()):
            await decide(service, turn, pending, decision)
    except (InvalidInputError, StoreError) as error:
        output.note(str(error))
        return False
    return decision is not None


async def decide(service: Service, turn: str, pending: Pending, decision: Decision) -> None:
    with contextlib.suppress(ConflictError):  # The request has just expired, or was decided elsewhere.
        await service.decide(turn, pending.id, decision)
        if decision.always:
            output.note(_REMEMBERED, dim=True)


def _decision_in(pending: Pending, line: str) -> Decision | None:
    if (typed := command_in(line, {})) and typed.name in ("approve", "deny"):
        return (approval_with if typed.name == "approve" else denial_with)(typed.arguments)
    if pending.kind == "question":
        choices = {str(number): choice for number, choice in enumerate(pending.arguments.get("choices") or [], 1)}
        return Decision(answer=choices.get(line, line)) if line else None
    if plain := decision_in("always" if line.lower() == "a" else line):
        return plain
    if denial := _NO_WITH_A_REASON.fullmatch(line):
        return denial_with(denial[1])
    raise InvalidInputError(f"Type y to allow it, {'a for always, ' if pending.rules else ''}n or n REASON to deny it.")


async def ask(service: Service, turn: str, pending: Pending) -> None:
    """Ask on standard error, and read the reply from standard input. The end of input counts as a denial."""
    with contextlib.suppress(termios.error):
        termios.tcflush(0, termios.TCIFLUSH)  # Text typed before the request appeared is not a reply to it.
    styling.show(request(pending))
    while line := await _read_line(cue(pending)):
        if await reply(service, turn, pending, line):
            return
    await decide(service, turn, pending, Decision(approve=False))


async def _read_line(prompt: str) -> str:
    """Read without a thread, which would swallow the next line if abandoned. A terminal gives one line per read."""
    loop, readable, line = asyncio.get_running_loop(), asyncio.Event(), ""
    output.note(prompt, end="")
    loop.add_reader(0, readable.set)
    try:
        await readable.wait()
        with contextlib.suppress(OSError):  # The terminal is gone.
            line = os.read(0, 65536).decode(sys.stdin.encoding, "replace")
        return line
    finally:
        loop.remove_reader(0)
        if not line.endswith("\n"):
            output.note("")
