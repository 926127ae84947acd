"""The arguments of `terminal`, and the result of a command."""

import os
import subprocess
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from turnkeeper.core.text import one_line
from turnkeeper.tools.capture import Ends
from turnkeeper.tools.paging import room_in
from turnkeeper.tools.protocol import ToolError

_LONGEST = 120_000  # Linux takes 128 KiB in one argument
_ENDS_ONLY = "For the middle of the output, send it to a file in the workspace, and read or search that."
_ShortList = Annotated[list[str], Meta(max_length=20)]


class Command(Struct, frozen=True):
    command: str
    timeout: Annotated[float, Meta(gt=0, description="Seconds")] = 180
    workdir: Annotated[str, Meta(description="Default: the workspace")] = ""
    background: Annotated[bool, Meta(description="For servers and long jobs; see process")] = False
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
    argv = [shell, *(["-O", "extglob"] if shell.endswith("bash") else []), "-n", "-c", "--", command]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=10, check=False)
    if done.returncode:
        complaint = one_line(done.stderr.decode(errors="replace"), 500) or "it is nested too deeply"
        raise ToolError(f"The shell cannot read the command, so none of it was run: {complaint}")


def report(output: Ends, exit_code: int | None, notes: list[str], cap: int, **more: str) -> str:
    """Format a command's result as JSON that fits within `cap`."""
    limit = room = room_in(cap)
    while True:  # a character takes from one to six bytes in JSON, so shrink the limit until the result fits
        note = " ".join([*notes, _ENDS_ONLY] if output.length > limit else notes)
        fields = {"output": output.render(limit), "exit_code": exit_code, **more} | ({"note": note} if note else {})
        if len(data := msgspec.json.encode(fields)) <= room or not limit:
            return data.decode()
        limit = limit * room // len(data) * 49 // 50
