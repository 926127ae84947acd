"""Reverts the changes that commands make to guarded files, where the kernel could not prevent them.

No mount can cover a file that does not exist yet, and Landlock cannot make a part of a writable folder read-only.
Nothing is deleted: the new version gets the suffix .blocked, and the old one, if there was one, is put back.
"""

import contextlib
import functools
import logging
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from turnkeeper.sandbox import git
from turnkeeper.sandbox.guarded import SET_ASIDE, Survey, Surveyor
from turnkeeper.sandbox.paths import CLOCK_TICK, inside, parent, upward
from turnkeeper.sandbox.permits import Permits
from turnkeeper.sandbox.records import Records
from turnkeeper.system.files import open_folder

log = logging.getLogger(__name__)
_GRACE_AFTER_SCAN = 5_000_000_000  # nanoseconds: scans are 2 seconds apart, and a command dies with our process


class Writer(Struct, eq=False):
    """A running command, as a possible author of changes to guarded files."""

    roots: tuple[str, ...]  # the folders that it may write in
    lifted: tuple[str, ...] = ()  # the guarded paths that it may change
    can_write: Callable[[str], bool] = lambda _: False  # whether the kernel would allow the write
    began_with: list[Survey] = field(default_factory=list)  # the survey of each root when the command started
    set_aside: dict[str, str] = field(default_factory=dict)  # each reverted path, with its .blocked name or ""


class _File(NamedTuple):
    identity: tuple[int, int]  # inode and ctime, which both survive the renaming of a parent folder
    mode: int
    contents: bytes | None  # for a link, its target


class _Baseline(NamedTuple):
    at: int
    survey: Survey
    files: dict[str, _File]


class _Record(NamedTuple):
    """The saved state of a Writer. `began_with` and `baselines` have one item for each root."""

    roots: tuple[str, ...]
    began_with: list[Survey]
    baselines: list[_Baseline]
    exempt: list[str]  # paths that the command cannot change, or is allowed to change


class Watch:
    """Scans the guarded files while commands run, and reverts unapproved changes. The methods block."""

    def __init__(self, surveyor: Surveyor, permits: Permits, records: Records) -> None:
        self._surveyor, self._permits, self._records = surveyor, permits, records
        self._writers: list[Writer] = []
        self._baselines: dict[str, _Baseline] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def watching(self, writer: Writer) -> Iterator[None]:
        """Call `check` and `record` before the writer starts, and `check` again until it has ended."""
        self._writers = [*self._writers, writer]
        try:
            yield
        except OSError:  # the command could not start
            self._records.drop(writer)
            raise
        finally:
            self._writers = [one for one in self._writers if one is not writer]
            self._records.abandon(writer)

    def check(self, writer: Writer, *, has_ended: bool = False) -> None:
        if is_first := not writer.began_with:
            self.recover()
        with self._lock:
            writers = self._writers
            roots = {root for one in writers for root in one.roots}
            self._baselines = {root: one for root, one in self._baselines.items() if root in roots}
            for root in writer.roots:
                before = self._baselines.get(root)
                self._baselines[root] = self._checked(root, before, writers) if before else self._scan(root, None)
            writer.began_with = writer.began_with or [self._baselines[root].survey for root in writer.roots]
        if has_ended:
            self._records.drop(writer)
        elif not is_first:
            self.record(writer)

    def record(self, writer: Writer) -> None:
        if not writer.roots:
            return
        baselines = [self._baselines[root] for root in writer.roots]
        fenced = (path for one in baselines for path in one.files if not writer.can_write(path))
        try:
            self._records.keep(writer, _Record(writer.roots, writer.began_with, baselines, [*writer.lifted, *fenced]))
        except OSError as error:  # a full disk must not stop the command that would free it
            log.debug("The watch on guarded files would not outlast a kill: %s", error)

    def recover(self) -> None:
        """Run the final scan for processes that were killed. Changes made well after the kill are left alone."""
        for record, scanned_at in self._records.abandoned(_Record):
            can_write = functools.partial(_could_have_written, record, scanned_at + _GRACE_AFTER_SCAN)
            writer = Writer(record.roots, (), can_write, record.began_with)
            with self._lock:
                for root, before in zip(record.roots, record.baselines, strict=True):
                    self._checked(root, before, [writer])

    def _checked(self, root: str, before: _Baseline, writers: list[Writer]) -> _Baseline:
        now = self._scan(root, before)
        # Revert links and settings first: the files that they pointed to are then no longer guarded.
        for are_led_to in (False, True):
            changed = [path for path in _changed(before, now) if (path in now.survey.led_to) == are_led_to]
            reverted = [path for path in changed if self._revert_if_unapproved(path, before, now, writers)]
            now = self._scan(root, now) if reverted else now
        gone = (before.survey.hiding & before.files.keys()) - now.files.keys()
        restored = [path for path in gone if self._restore_link(path, before, writers)]
        return self._scan(root, now) if restored else now

    def _restore_link(self, path: str, before: _Baseline, writers: list[Writer]) -> bool:
        """Restore a removed hidden link, whose target would otherwise be exposed. No mount can protect a link."""
        suspects = [one for one in writers if one.can_write(path)]
        if not suspects or any(self._permits.cover(path, at, None) for at in (before.at, time.time_ns())):
            return False
        try:
            os.symlink(before.files[path].contents or b"", path)
        except OSError as error:
            log.warning("%s went while a sandboxed command ran, and could not be put back: %s", path, error.strerror)
            return False
        log.warning("%s went while a sandboxed command ran. It has been put back.", path)
        for writer in suspects:
            writer.set_aside[path] = ""
        return True

    def _revert_if_unapproved(self, path: str, before: _Baseline, now: _Baseline, writers: list[Writer]) -> bool:
        """Revert the change to `path` if a command may have made it without approval. Return whether it did so."""
        suspects, file = [one for one in writers if one.can_write(path)], now.files[path]
        if folder := now.survey.others.get(path):
            suspects = [one for one in suspects if not _came_with_its_folder(path, folder, one)]
        if not suspects or self._permits.cover(path, file.identity[1], self._surveyor.space_holding(path)):
            return False
        return _revert(path, before.files.get(path), file, suspects)

    def _scan(self, root: str, before: _Baseline | None) -> _Baseline:
        at, survey, files = time.time_ns(), self._surveyor.survey(root), {}
        is_in_a_space = self._surveyor.space_holding(root) is not None
        for path in (*survey.of_git, *survey.others):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                name, folder = path, None
                if is_in_a_space:  # A file that was read through a link would later be "restored" into the workspace.
                    name, folder = os.path.basename(path), open_folder(parent(path))
                    stack.callback(os.close, folder)
                status, known = os.lstat(name, dir_fd=folder), before.files.get(path) if before else None
                identity = status.st_ino, status.st_ctime_ns
                if before and known and known.identity == identity and identity[1] < before.at - CLOCK_TICK:
                    files[path] = known
                elif stat.S_ISLNK(status.st_mode):
                    files[path] = _File(identity, status.st_mode, os.fsencode(os.readlink(name, dir_fd=folder)))
                else:
                    files[path] = _File(identity, status.st_mode, git.contents(name, folder=folder))
        return _Baseline(at, survey, files)


def _changed(before: _Baseline, now: _Baseline) -> Iterator[str]:
    known = set(before.files.values())
    for path, file in now.files.items():
        old = before.files.get(path)
        is_the_same = old and old.identity[0] == file.identity[0] if stat.S_ISDIR(file.mode) else file in known
        if is_the_same or (old and file.contents is not None and old[1:] == file[1:]):
            continue
        # An old file may only just have come within the survey's limits, or have had a link made to it.
        folder = now.survey.of_git.get(path) or now.survey.others[path]
        may_be_old = path in now.survey.led_to or folder not in before.survey.folders
        if not may_be_old or file.identity[1] >= before.at - CLOCK_TICK:
            yield path


def _could_have_written(record: _Record, until: int, path: str) -> bool:
    """Whether the killed command may have changed `path`. An old file takes the time of its moved folder."""
    since, times = min(one.at for one in record.baselines) - CLOCK_TICK, []
    with contextlib.suppress(OSError):
        times = [os.lstat(one).st_ctime_ns for one in upward(path)]
    changed_at = next((at for at in times if at >= since), 0)
    return changed_at <= until and not any(inside(path, one) for one in record.exempt)


def _came_with_its_folder(path: str, folder: str, writer: Writer) -> bool:
    """Whether the file came with a new folder, as in a clone or an approved copy, which nobody has opened yet."""
    other_roots = zip(writer.roots[1:], writer.began_with[1:], strict=False)
    if any(inside(folder, root) and root in survey.empty for root, survey in other_roots):
        return True
    checkout = next(git.checkouts_above(folder), None)
    if checkout is None or not any(inside(checkout, root) for root in writer.roots):
        return False
    is_new = not any(checkout in survey.folders and checkout not in survey.empty for survey in writer.began_with)
    return is_new and git.may_track(checkout, path.removeprefix(f"{checkout}/"))


def _revert(path: str, old: _File | None, new: _File, suspects: list[Writer]) -> bool:
    folder, _, name = path.rpartition("/")
    kept = old
    if name == ".git" and old is None:  # a new worktree or submodule, whose git folder is watched too
        return False
    if name == "commondir" and "/worktrees/" in folder and new.contents == b"../..\n":
        return False
    if name in ("config", "config.worktree") and stat.S_ISREG(new.mode) and new.contents is not None:
        settings = git.settings_in(new.contents)
        earlier = git.settings_in(old.contents) if old and old.contents else None
        harmless = [one for one in settings or () if one in (earlier or ()) or git.is_harmless(one, path)]
        if settings is not None and len(harmless) == len(settings):
            return False
        kept = old or new._replace(contents=git.rendered(harmless))
    try:
        aside = _replace(folder, name, kept)
    except OSError as error:
        log.warning("%s changed while a sandboxed command ran, and could not be set aside: %s", path, error.strerror)
        return False
    log.warning("%s changed while a sandboxed command ran. The new version is now %s.", path, aside)
    for writer in suspects:
        writer.set_aside[path] = aside
    return True


def _replace(folder: str, name: str, kept: _File | None) -> str:
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, place := open_folder(folder))  # follow no link: the command may still be running
        os.chmod(".", os.fstat(place).st_mode | stat.S_IRWXU, dir_fd=place)
        is_taken = os.access(name + SET_ASIDE, os.F_OK, dir_fd=place, follow_symlinks=False)
        aside = f"{name}.{os.urandom(4).hex()}{SET_ASIDE}" if is_taken else name + SET_ASIDE
        os.rename(name, aside, src_dir_fd=place, dst_dir_fd=place)
        if kept and kept.contents is not None and stat.S_ISLNK(kept.mode):
            os.symlink(kept.contents, name, dir_fd=place)
        elif kept and kept.contents is not None:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(kept.mode), dir_fd=place)
            stack.enter_context(open(descriptor, "wb")).write(kept.contents)
    return aside
