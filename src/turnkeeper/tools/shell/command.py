"""The arguments of `terminal`, and the result of a command."""

import os
import subprocess
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from turnkeeper.core.text import one_line
from turnkeeper.tools.output.ends import Ends
from turnkeeper.tools.paging import room_in
from turnkeeper.tools.protocol import ToolError

_LONGEST = 120_000  # Linux takes 128 KiB in one argument
_ShortList = Annotated[list[str], Meta(max_length=20)]


class Command(Struct, frozen=True):
    command: str
    timeout: Annotated[float, Meta(gt=0, description="Seconds")] = 180
    workdir: Annotated[str, Meta(description="Default: the workspace")] = ""
    background: Annotated[bool, Meta(description="For servers and long jobs; see process")] = False
    pty: Annotated[bool, Meta(description="Run on a terminal")] = False
    hosts: Annotated[_ShortList, Meta(description="All that it connects to: example.org, 127.0.0.1:5432")] = []
    paths: Annotated[_ShortList, Meta(description="To write outside the workspace; PATH:ro to read a hidden one")] = []
    unsandboxed: Annotated[bool, Meta(description="Last resort, as for ssh or docker")] = False


def check(command: str) -> None:
    if not command.strip():
        raise ToolError("The command is empty.")
    try:
        data = os.fsencode(command)
    except UnicodeError:
        raise ToolError("The command has a character that cannot be passed to a shell. Use printf escapes.") from None
    if b"\0" in data:
        raise ToolError("The command has a NUL character, which cannot be passed to a shell. Use printf escapes.")
    if len(data) > _LONGEST:
        raise ToolError(f"The command is over {_LONGEST:,} bytes. Save it with write_file, and run the file.")


def check_syntax(command: str, shell: str) -> None:
    """Check a command that we cannot parse. If the shell rejects it too, the model must fix it; nobody is asked."""
    is_valid, complaint = read_by(shell, command)
    if not is_valid:
        why = complaint or "it is nested too deeply"
        raise ToolError(f"The shell cannot read the command, so none of it was run: {why}")


def read_by(shell: str, command: str) -> tuple[bool, str]:
    """Whether the shell can read the command, and its errors and warnings. None of the command is run."""
    argv = [shell, *(["-O", "extglob"] if shell.endswith("bash") else []), "-n", "-c", "--", command]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=10, check=False)
    return not done.returncode, one_line(done.stderr.decode(errors="replace"), 500)


def report(output: Ends, exit_code: int | None, notes: list[str], cap: int, **more: str) -> tuple[str, bool]:
    """Format a command's result as JSON that fits within `cap`. Also return whether the output had to be cut."""
    limit = room = room_in(cap)
    note = {"note": " ".join(notes)} if notes else {}
    while True:  # a character takes from one to six bytes in JSON, so shrink the limit until the result fits
        data = msgspec.json.encode({"output": output.render(limit), "exit_code": exit_code, **more, **note})
        if len(data) <= room or not limit:
            return data.decode(), output.length > limit
        limit = limit * room // len(data) * 49 // 50
