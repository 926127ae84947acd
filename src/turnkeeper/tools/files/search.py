"""`search_files`: by content or by name, in a child process that a stop or the time limit kills."""

import json
import os
import stat
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from turnkeeper.tools.arguments import define
from turnkeeper.tools.capture import Capture
from turnkeeper.tools.files.legacy import Encoding, codec_named
from turnkeeper.tools.home import OPEN_FOLDERS, GuardedHome
from turnkeeper.tools.paging import room_in
from turnkeeper.tools.protocol import OUTPUT_CAP, Context, Output, Prepared, Tool, ToolError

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


def search_files(home: GuardedHome, seconds: float, environment: Mapping[str, str]) -> Tool:
    """Some builds of Python need `environment` to find their libraries."""

    def prepare(call: Search, context: Context) -> Prepared:
        root = home.resolve(call.path, context.workspace)

        async def run() -> Output:
            argv = [*_PYTHON, _SCRIPT, _request(call, root, context, home)]
            return await _collect(
                Capture(argv, cwd=_start(root, call.path), env=environment), min(seconds, _LONGEST_SECONDS)
            )

        return Prepared(run)

    description = "Search in files (gives path:line:text), or find and list files by name."
    return define("search_files", description, Search, prepare, repeatable=True)


def _request(call: Search, root: str, context: Context, home: GuardedHome) -> str:
    request = {
        "root": root,
        "pattern": call.pattern,
        "names_only": call.target == "files",
        "glob": call.file_glob,
        "limit": call.limit,
        "codec": codec_named(call.encoding).removesuffix("-sig"),
        "room": room_in(context.output_cap),
        "workspace": str(context.workspace),
        "home": home.path,
        "open_folders": OPEN_FOLDERS,
        "private": home.private_inodes(),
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
