"""Sends input to a background command, and waits for the output that it causes."""

import asyncio
import contextlib
import re
import sys

from turnkeeper.system import terminals
from turnkeeper.tools.capture import END_OF_FILE, Capture
from turnkeeper.tools.protocol import OUTPUT_CAP, ToolError

_MOST_BYTES = 120_000  # in one call, as for a command
_MOST_UNREAD = 1_000_000
_LONGEST_LINE = 4095 if sys.platform == "linux" else 1023  # The kernel drops the rest of a longer line.
_SPELLED_KEY = r"\\(?:x|u00)([01][0-9a-fA-F])"
_NO_KEYS = "Without pty, Ctrl-C and Ctrl-D are only bytes. To end the command use kill, and to end its input use close."


def keys_of(data: str, capture: Capture, *, with_enter: bool) -> str:
    """What to send. JSON has no `\\x03`, so models write a control key as those four characters."""
    if capture.has_a_terminal and re.fullmatch(f"(?:{_SPELLED_KEY})+", data):
        data = re.sub(_SPELLED_KEY, lambda found: chr(int(found[1], 16)), data)
    try:
        length = len(data.encode())
    except UnicodeError:
        raise ToolError("data has a character that is not valid text.") from None
    if length > _MOST_BYTES:
        raise ToolError(f"data is over {_MOST_BYTES:,} bytes. Save it with write_file, and have the command read that.")
    return data + ("\r" if capture.has_a_terminal else "\n") * with_enter


def check(keys: str, capture: Capture) -> None:
    """Raise ToolError unless all of `keys` can reach the command."""
    if capture.exit_code is not None:
        raise ToolError(f"The command has exited with {capture.exit_code}, so nothing was sent. poll has its output.")
    if not (capture.input and capture.input.is_open):
        raise ToolError("The command's input is closed, so nothing was sent.")
    if keys and len(capture.input.unread) > _MOST_UNREAD:
        raise ToolError("The command has not read its earlier input, so nothing was sent.")
    is_long = max(map(len, re.split(rb"[\r\n\x04]", keys.encode()))) > _LONGEST_LINE
    if is_long and capture.terminal is not None and terminals.reads_whole_lines(capture.terminal):
        raise ToolError(
            f"A terminal takes {_LONGEST_LINE} bytes in a line, so nothing was sent. Use a file, or no pty."
        )


async def send(keys: str, capture: Capture, seconds: float, *, is_mid_line: bool) -> list[str]:
    """Send `keys`, or the end of the input if there are none. Returns notes for the model."""
    assert capture.input
    if keys:
        capture.input.write(keys.encode())
    elif capture.terminal is not None:  # In the middle of a line, the first Ctrl-D only hands that line over.
        capture.input.write(END_OF_FILE * (1 + (is_mid_line and terminals.reads_whole_lines(capture.terminal))))
    else:
        capture.input.end()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while await capture.until_quiet() and not _has_answered(keys, capture):
                pass
    notes = [_NO_KEYS] * (keys in ("\x03", "\x04", r"\x03", r"\x04") and not capture.has_a_terminal)
    if capture.input.is_broken:
        notes.append("The command has closed its input, and did not get all of this.")
    elif unread := len(capture.input.unread):
        notes.append(f"{unread:,} bytes of input wait for the command to read them.")
    return notes


def _has_answered(keys: str, capture: Capture) -> bool:
    """Whether there is new output, besides a terminal's echo of a line that was entered."""
    text = capture.output.new().render(OUTPUT_CAP)
    if capture.has_a_terminal and keys.endswith(("\r", "\n")) and keys.strip():
        text = text.split(keys.strip().splitlines()[-1], 1)[-1]
    return bool(text.strip())
