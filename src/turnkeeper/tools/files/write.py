"""`write_file` and `patch`: a file changes whole or not at all, and keeps how it was saved."""

import contextlib
import os
import stat
import threading
import weakref
from collections.abc import Callable
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from turnkeeper.core.text import clean, one_line
from turnkeeper.host.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.deadline import within
from turnkeeper.tools.files.access import Place
from turnkeeper.tools.files.document import Document
from turnkeeper.tools.files.encoding import SNIFF_BYTES
from turnkeeper.tools.home import GuardedHome, inside
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError

_LARGEST = 10_000_000  # bytes of an existing file that we hold in memory

# Sessions can share a workspace, and two patches of one file must not lose each other's change.
_locks: "weakref.WeakValueDictionary[str, threading.Lock]" = weakref.WeakValueDictionary()


class Write(Struct, frozen=True):
    path: str
    content: str


class Patch(Struct, frozen=True):
    path: str
    old_string: Annotated[str, Meta(min_length=1)]
    new_string: str
    replace_all: bool = False


Call = TypeVar("Call", Write, Patch)


def write_file(home: GuardedHome, seconds: float) -> Tool:
    description = "Create or replace a whole text file, and any missing folders. For a small change, use patch."
    return define("write_file", description, Write, _preparer(_write, home, seconds))


def patch(home: GuardedHome, seconds: float) -> Tool:
    description = "Replace text in a file. old_string must match exactly, and only once unless replace_all is set."
    return define("patch", description, Patch, _preparer(_patch, home, seconds))


def _preparer(
    change: Callable[[Place, Call], str], home: GuardedHome, seconds: float
) -> Callable[[Call, Context], Prepared]:
    def prepare(call: Call, context: Context) -> Prepared:
        if call.path.endswith("/"):
            raise ToolError(f"{call.path} names a folder. Give the path of a file.")
        path = home.resolve(call.path, context.workspace)

        def apply(lock: threading.Lock) -> Output:
            with lock, Place(path, call.path, home, create=isinstance(call, Write)) as place:
                return Output(change(place, call), changed=(path,))

        async def run() -> Output:
            return await within(seconds, in_thread(apply, _locks.setdefault(path, threading.Lock())))

        if inside(path, str(context.workspace)):
            return Prepared(run)
        return Prepared(run, risk=f"it writes outside the workspace, to {one_line(path)}")

    return prepare


def _write(place: Place, call: Write) -> str:
    try:
        status = place.status()
    except FileNotFoundError:
        status = None
    old = Document.parse(_load(place) if status else b"")
    content = clean(call.content)
    data = old.rewritten(content) if old else content.encode()
    _replace(place, data, status)
    return f"Wrote {len(data):,} bytes to {call.path}."


def _patch(place: Place, call: Patch) -> str:
    status = place.status()
    if status.st_size > _LARGEST:
        raise ToolError(f"{call.path} is over {_LARGEST:,} bytes, too large to patch. Use sed in the terminal.")
    document = Document.parse(_load(place))
    if document is None:
        raise ToolError(f"{call.path} is binary, or its encoding is damaged, so it cannot be patched.")
    data, count = document.patched(clean(call.old_string), clean(call.new_string), everywhere=call.replace_all)
    _replace(place, data, status)
    return f"Replaced {count} {'match' if count == 1 else 'matches'} in {call.path}."


def _load(place: Place) -> bytes:
    """All of it, or of a huge file enough to see how it is saved."""
    with os.fdopen(place.open(), "rb") as file:
        return file.read(SNIFF_BYTES if os.fstat(file.fileno()).st_size > _LARGEST else -1)


def _replace(place: Place, data: bytes, old: os.stat_result | None) -> None:
    if old and not os.access(place.name, os.W_OK, dir_fd=place.folder):  # a rename would not ask
        raise ToolError(f"{place.shown} is read-only.")
    draft = f".turnkeeper-{os.urandom(6).hex()}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666, dir_fd=place.folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                with contextlib.suppress(OSError):  # only root may give a file away
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            os.fsync(descriptor)
        os.replace(draft, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    except OSError:
        os.unlink(draft, dir_fd=place.folder)
        raise
