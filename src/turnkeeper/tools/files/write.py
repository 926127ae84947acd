"""`write_file` and `patch`: a file changes atomically, and keeps its encoding and line endings."""

import contextlib
import os
import stat
import threading
import weakref
from collections.abc import Callable
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from turnkeeper.core.text import clean, clip
from turnkeeper.sandbox.paths import Access
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.decoding import text_codec
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.arguments import define
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.document import Document
from turnkeeper.tools.files.encoding import SNIFF_BYTES, Encoding, declared_codec
from turnkeeper.tools.outcomes import within
from turnkeeper.tools.paths import to_write
from turnkeeper.tools.protocol import Context, Output, Prepared, Tool, ToolError
from turnkeeper.tools.showing import diff, located

_LARGEST = 10_000_000  # bytes of an existing file that we hold in memory

# Sessions can share a workspace, and two patches of one file must not lose each other's change.
_locks: "weakref.WeakValueDictionary[str, threading.Lock]" = weakref.WeakValueDictionary()


class Write(Struct, frozen=True):
    path: str
    content: str
    encoding: Encoding = ""


class Patch(Struct, frozen=True):
    path: str
    old_string: Annotated[str, Meta(min_length=1)]
    new_string: str
    replace_all: bool = False
    encoding: Encoding = ""


class _Change(Struct, frozen=True):
    """What a call would do to a file as it is now."""

    status: os.stat_result | None  # None if there is no file yet
    old: Document | None  # None if it is not text
    new: Document
    result: str


Call = TypeVar("Call", Write, Patch)


def write_file(sandbox: Sandbox) -> Tool:
    description = "Create or replace a whole text file, and any missing folders. For a small change, use patch."
    return define("write_file", description, Write, _preparer(_write, sandbox))


def patch(sandbox: Sandbox) -> Tool:
    description = "Replace text in a file. old_string must match exactly, and only once unless replace_all is set."
    return define("patch", description, Patch, _preparer(_patch, sandbox))


def _preparer(plan: Callable[[CheckedPath, Call], _Change], sandbox: Sandbox) -> Callable[[Call, Context], Prepared]:
    home, seconds = sandbox.home, sandbox.settings.timeout_seconds

    def prepare(call: Call, context: Context) -> Prepared:
        if call.path.endswith("/"):
            raise ToolError(f"{call.path} names a folder. Give the path of a file.")
        path = (target := to_write(call.path, context, sandbox)).path

        def apply(lock: threading.Lock) -> Output:
            with lock, CheckedPath(path, call.path, home, create=isinstance(call, Write)) as place:
                change = plan(place, call)
                _replace(place, change.new.encoded(), change.status)
                where = f" Commands see it there; outside the sandbox it is {path}." if target.in_tmp else ""
                return Output(change.result + where, changed=(path,))

        async def run() -> Output:
            with sandbox.permits.granted((path,)) if target.is_guarded else contextlib.nullcontext():
                return await within(seconds, in_thread(apply, _locks.setdefault(path, threading.Lock())))

        def show() -> str:
            where = located(call.path, path, str(context.workspace))
            if isinstance(call, Write) and not os.path.lexists(path):  # its folder may not exist yet
                return _shown(where, call, _written(call, None, b""))
            if target.policy.reading(path) is Access.HIDDEN:  # trying the edit would reveal what the file holds
                return _shown_unread(where, call)
            with CheckedPath(path, call.path, home) as place:
                return _shown(where, call, plan(place, call))

        return Prepared(run, target.needs, show=show)

    return prepare


def _write(place: CheckedPath, call: Write) -> _Change:
    try:
        status = place.status()
    except FileNotFoundError:
        return _written(call, None, b"")
    return _written(call, status, _load(place))


def _written(call: Write, status: os.stat_result | None, before: bytes) -> _Change:
    old = Document.parse(before, call.encoding, is_whole=not status or status.st_size <= _LARGEST)
    form = old or Document(b"", text_codec(call.encoding) or "utf-8", "")
    new = form.rewritten(clean(call.content))
    _check_declaration(call, old, new)
    return _Change(status, old, new, f"Wrote {len(new.encoded()):,} bytes to {call.path}.")


def _patch(place: CheckedPath, call: Patch) -> _Change:
    status = place.status()
    if status.st_size > _LARGEST:
        raise ToolError(f"{call.path} is over {_LARGEST:,} bytes, too large to patch. Use sed in the terminal.")
    old = Document.parse(before := _load(place), call.encoding)
    if old is None:
        raise ToolError(f"{call.path} is binary, or its encoding is damaged, so it cannot be patched.")
    if old.encoded() != before:  # some encodings have two spellings of one character
        raise ToolError(f"Saving {call.path} as {old.codec} would change other bytes of it. Use sed in the terminal.")
    new, matches = old.patched(clean(call.old_string), clean(call.new_string), everywhere=call.replace_all)
    _check_declaration(call, old, new)
    return _Change(status, old, new, f"Replaced {matches} {'match' if matches == 1 else 'matches'} in {call.path}.")


def _check_declaration(call: Write | Patch, old: Document | None, new: Document) -> None:
    """Refuse to add UTF-8 to an ASCII file that declares another encoding, which its bytes alone cannot show."""
    if new.codec != "utf-8" or old is None or old.mark or not old.text.isascii() or new.text.isascii():
        return
    if (codec := declared_codec(new.text)) and not codec.startswith("utf-"):
        advice = "Pass that as encoding, or declare UTF-8."
        raise ToolError(f"{call.path} declares {codec}, so nothing was changed. {advice}")


def _shown(where: str, call: Write | Patch, change: _Change) -> str:
    status, old = change.status, change.old
    before = old.plain if old else ""
    if status is None:
        heading = f"Creates {where}"
    elif old is None or status.st_size > _LARGEST:
        heading, before = f"Replaces all {status.st_size:,} bytes of {where}, which are not shown", ""
    else:
        heading = f"Changes {where}"
    if old and old.codec != "utf-8":
        heading += f", in {old.codec}"
    if old and "\n" in before and (newline := change.new.newline()) != old.newline() and "\n" in change.new.plain:
        heading += f", and its line ends to {newline!r}"
    lines, is_whole = diff(before, change.new.plain)
    if isinstance(call, Patch) and not is_whole:  # the change may lie in the part of a long line that is cut
        lines += f"\n# It replaces {clip(call.old_string, 1000)!r}\n# with {clip(call.new_string, 1000)!r}"
    return f"# {heading}\n{lines}"


def _shown_unread(where: str, call: Write | Patch) -> str:
    if isinstance(call, Write):
        return f"# Replaces all of {where}, which is not shown\n{diff('', call.content)[0]}"
    matches = "every match" if call.replace_all else "one match"
    return f"# Changes {matches} in {where}\n{diff(call.old_string, call.new_string)[0]}"


def _load(place: CheckedPath) -> bytes:
    """The file's bytes. Of a huge file, only enough to find its encoding and line endings."""
    with place.open() as file:
        return file.read(SNIFF_BYTES if os.fstat(file.fileno()).st_size > _LARGEST else -1)


def _replace(place: CheckedPath, data: bytes, old: os.stat_result | None) -> None:
    if old and not os.access(place.name, os.W_OK, dir_fd=place.folder):  # a rename ignores the file's mode
        raise ToolError(f"{place.shown} is read-only.")
    draft = f".turnkeeper-{os.urandom(6).hex()}"
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666, dir_fd=place.folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                with contextlib.suppress(OSError):  # only root may change a file's owner
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            os.fsync(descriptor)
        os.replace(draft, place.name, src_dir_fd=place.folder, dst_dir_fd=place.folder)
    except OSError:
        os.unlink(draft, dir_fd=place.folder)
        raise
