"""`search_files`: by content or by name, in a child process that a stop or the time limit kills."""

import json
import os
import stat
import sys
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from turnkeeper.sandbox.paths import Access, inside
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.tools.arguments import define
from turnkeeper.tools.capture import Capture
from turnkeeper.tools.files.legacy import Encoding, codec_named
from turnkeeper.tools.paging import room_in
from turnkeeper.tools.paths import Target, to_read
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import located, quoted

_LONGEST_SECONDS = 30
_SCRIPT = str(Path(__file__).with_name("scan.py"))
_PYTHON = (sys.executable, "-E", "-S", "-B", "-X", "utf8", "-W", "ignore")  # alone, quiet and quick to start


class Search(Struct, frozen=True):
    pattern: Annotated[str, Meta(description="A regular expression; with target=files, a glob such as *.py")]
    target: Literal["content", "files"] = "content"
    path: str = "."
    file_glob: Annotated[str, Meta(description="Only files that match this")] = ""
    limit: Annotated[int, Meta(ge=1)] = 50
    encoding: Encoding = ""


def search_files(sandbox: Sandbox) -> Tool:
    seconds = min(sandbox.settings.timeout_seconds, _LONGEST_SECONDS)

    def prepare(call: Search, context: Context) -> Prepared:
        root = to_read(call.path, context, sandbox)

        async def run() -> Output:
            import tempfile

            with tempfile.TemporaryFile(buffering=0) as request:  # it may be too long for an argument
                request.write(_request(call, root, context).encode())
                request.seek(0)
                argv, folder = [*_PYTHON, _SCRIPT, str(request.fileno())], _start(root.path, call.path)
                # Some builds of Python need the environment to find their libraries.
                scan = Capture(argv, cwd=folder, env=sandbox.environment, pass_fds=[request.fileno()])
            return await _collect(scan, seconds)

        def show() -> str:
            return f"# Searches {located(call.path, root.path, str(context.workspace))}\n{quoted(call.pattern)}"

        return Prepared(run, root.needs, show=show)

    description = "Search in files (gives path:line:text), or find and list files by name."
    return define("search_files", description, Search, prepare, repeatable=True)


def _request(call: Search, root: Target, context: Context) -> str:
    policy = root.policy
    below = {
        path: access for path, access in policy.read_rules.items() if path != root.path and inside(path, root.path)
    }
    request = {
        "root": root.path,
        "pattern": call.pattern,
        "names_only": call.target == "files",
        "glob": call.file_glob,
        "limit": call.limit,
        "codec": codec_named(call.encoding).removesuffix("-sig"),
        "room": room_in(context.output_cap),
        "workspace": str(context.workspace),
        "tmp": policy.tmp if root.in_tmp else None,
        "is_open": {
            path: access > Access.HIDDEN and not inside(path, policy.home.own) for path, access in below.items()
        },
        "private": policy.home.private_inodes(),
    }
    return json.dumps(request)


async def _collect(scan: Capture, seconds: float) -> Output:
    with scan:
        in_time = await scan.finish(seconds)
    found = scan.take().render(OUTPUT_CAP)
    if in_time:
        return Output(found.removesuffix("\n"), failed=scan.exit_code != 0)
    note = f"[Stopped after {seconds:g} seconds. Narrow the path or file_glob, or simplify the pattern.]"
    return Output(found + note, failed=not found)


def _start(root: str, shown: str) -> str:
    """The folder to search from: the root, or the one that holds it."""
    if root == "/proc" or root.startswith("/proc/"):
        raise ToolError("/proc holds processes' secrets, so it cannot be searched.")
    try:
        return root if stat.S_ISDIR(os.lstat(root).st_mode) else str(Path(root).parent)
    except OSError as error:
        raise ToolError(f"{shown[:500]}: {error.strerror}.") from None
