"""`write_file` and `patch`: a file changes atomically, and keeps its encoding and line endings."""

import contextlib
import os
import stat
import threading
import weakref

from msgspec import Struct

from turnkeeper.core.text import clean, clip, size
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.sandbox.paths import Access
from turnkeeper.sandbox.sandbox import Sandbox
from turnkeeper.system.decoding import text_codec
from turnkeeper.system.threads import in_thread
from turnkeeper.tools.files.access import CheckedPath
from turnkeeper.tools.files.changed_lines import ChangedLines
from turnkeeper.tools.files.definitions import Patch, Write
from turnkeeper.tools.files.document import Document
from turnkeeper.tools.files.edits import applied
from turnkeeper.tools.files.encoding import SNIFF_BYTES, declared_codec
from turnkeeper.tools.files.syntax import syntax_warning
from turnkeeper.tools.outcomes import within
from turnkeeper.tools.paging import room_in
from turnkeeper.tools.paths import Target, to_read, to_write
from turnkeeper.tools.protocol import Context, Output, Prepared, ToolError
from turnkeeper.tools.showing import diff, located

_LARGEST = 10_000_000  # bytes of an existing file that we hold in memory

# Sessions can share a workspace, and two patches of one file must not lose each other's change.
_locks: "weakref.WeakValueDictionary[str, threading.Lock]" = weakref.WeakValueDictionary()


class _Change(Struct, frozen=True):
    """What a call would do to a file as it is now."""

    status: os.stat_result | None  # None if there is no file yet
    old: Document | None  # None if it is not text
    new: Document
    result: str
    notes: tuple[str, ...] = ()

    @property
    def before(self) -> str | None:
        """The old text, unless it is binary or too large to have been read."""
        if self.status is None:
            return ""
        return self.old.plain if self.old and self.status.st_size <= _LARGEST else None


def prepare(call: Write | Patch, context: Context, sandbox: Sandbox, scanner: Scanner) -> Prepared:
    home, seconds = sandbox.home, sandbox.settings.timeout_seconds
    if call.path.endswith("/"):
        raise ToolError(f"{call.path} names a folder. Give the path of a file.")
    if isinstance(call, Patch):
        call.all_edits()
    path = (target := to_write(call.path, context, sandbox)).path
    is_hidden = target.policy.reading(path) is Access.HIDDEN
    # Approval to write a file is no approval to read it.
    may_read = not (is_hidden or to_read(call.path, context, sandbox, is_one_file=True).needs)

    def apply(lock: threading.Lock) -> _Change:
        with lock, CheckedPath(path, call.path, home, create=isinstance(call, Write)) as place:
            change = _plan(place, call, scanner if may_read else None)
            _replace(place, change.new.encoded(), change.status)
            return change

    async def run() -> Output:
        with sandbox.permits.granted((path,)) if target.is_guarded else contextlib.nullcontext():
            change = await within(seconds, in_thread(apply, _locks.setdefault(path, threading.Lock())))
        return await in_thread(_output, call, change, target, scanner if may_read else None, context.output_cap)

    def show() -> str:
        where = located(call.path, path, str(context.workspace))
        if isinstance(call, Write) and not os.path.lexists(path):  # its folder may not exist yet
            return _shown(where, call, _written(call, None, b""), scanner)
        if not may_read:  # trying the edit would reveal what the file holds
            return _shown_unread(where, call)
        with CheckedPath(path, call.path, home) as place:
            return _shown(where, call, _plan(place, call, scanner), scanner)

    return Prepared(run, target.needs, show=show)


def _output(call: Write | Patch, change: _Change, target: Target, scanner: Scanner | None, cap: int) -> Output:
    """The result of a change that has been made. This blocks."""
    where = f" Commands see it there; outside the sandbox it is {target.path}." if target.in_tmp else ""
    if scanner is None:
        return Output("\n".join((change.result + where, *change.notes)), changed=(target.path,))
    before, after = change.before, change.new.plain
    warning = syntax_warning(target.path, before or "", after)
    text = "\n".join(filter(None, (change.result + where, warning, *change.notes)))
    if before is None:
        return Output(text, changed=(target.path,))
    lines = ChangedLines(before, after, scanner)
    if isinstance(call, Patch):  # A model that wrote the whole file knows its lines.
        text += f"\n{lines.for_the_model(room_in(cap) - size(text)) or 'The text is as it was before.'}"
    name = call.path if target.in_tmp else target.path.removeprefix(f"{target.policy.workspace.rstrip('/')}/")
    return Output(text, changed=(target.path,), diff=lines.for_people(name, is_new=change.status is None))


def _plan(place: CheckedPath, call: Write | Patch, scanner: Scanner | None) -> _Change:
    """Without a scanner, errors must not quote the file."""
    if isinstance(call, Patch):
        return _patch(place, call, scanner)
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


def _patch(place: CheckedPath, call: Patch, scanner: Scanner | None) -> _Change:
    status = place.status()
    if status.st_size > _LARGEST:
        raise ToolError(f"{call.path} is over {_LARGEST:,} bytes, too large to patch. Use sed in the terminal.")
    old = Document.parse(before := _load(place), call.encoding)
    if old is None:
        raise ToolError(f"{call.path} is binary, or its encoding is damaged, so it cannot be patched.")
    if old.encoded() != before:  # some encodings have two spellings of one character
        raise ToolError(f"Saving {call.path} as {old.codec} would change other bytes of it. Use sed in the terminal.")
    done = applied(call.path, old, call.all_edits(), scanner)
    _check_declaration(call, old, done.document)
    result = f"Replaced {done.matches:,} {'match' if done.matches == 1 else 'matches'} in {call.path}."
    return _Change(status, old, done.document, result, done.notes)


def _check_declaration(call: Write | Patch, old: Document | None, new: Document) -> None:
    """Refuse to add UTF-8 to an ASCII file that declares another encoding, which its bytes alone cannot show."""
    if new.codec != "utf-8" or old is None or old.mark or not old.text.isascii() or new.text.isascii():
        return
    if (codec := declared_codec(new.text)) and not codec.startswith("utf-"):
        advice = "Pass that as encoding, or declare UTF-8."
        raise ToolError(f"{call.path} declares {codec}, so nothing was changed. {advice}")


def _shown(where: str, call: Write | Patch, change: _Change, scanner: Scanner) -> str:
    status, old, before = change.status, change.old, change.before
    if status is None:
        heading = f"Creates {where}"
    elif before is None:
        heading = f"Replaces all {status.st_size:,} bytes of {where}, which are not shown"
    else:
        heading = f"Changes {where}"
    if old and old.codec != "utf-8":
        heading += f", in {old.codec}"
    if (
        old
        and before
        and "\n" in before
        and (newline := change.new.newline()) != old.newline()
        and "\n" in change.new.plain
    ):
        heading += f", and its line ends to {newline!r}"
    lines, is_whole = diff(before or "", change.new.plain, scanner)
    if isinstance(call, Patch) and not is_whole:  # the change may lie in the part of a long line that is cut
        room = max(1000 // len(edits := call.all_edits()), 100)
        for edit in edits:
            lines += f"\n# It replaces {clip(edit.old_string, room)!r}\n# with {clip(edit.new_string, room)!r}"
    return f"# {heading}\n{lines}"


def _shown_unread(where: str, call: Write | Patch) -> str:
    if isinstance(call, Write):
        return f"# Replaces all of {where}, which is not shown\n{diff('', call.content)[0]}"
    parts = []
    for edit in call.all_edits():
        matches = "every match" if edit.replace_all else "one match"
        parts.append(f"# Changes {matches} in {where}\n{diff(edit.old_string, edit.new_string)[0]}")
    return "\n".join(parts)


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
