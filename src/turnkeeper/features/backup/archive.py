"""Writing the archive: whole or not at all, and readable by its owner alone."""

import contextlib
import io
import os
import tarfile
import tempfile
import time
from pathlib import Path

from turnkeeper.features.backup import stores
from turnkeeper.features.backup.secrets import Redactor
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.redaction.vault import Vault
from turnkeeper.store.sqlite import snapshot

NOTE = "RESTORE.txt"
# Beginnings of names, so that a write-ahead log goes with its file.
_NEVER = ("state.db", "owners", "leader.lock", "gateway.url", "logs", "sandbox", "turnkeeper-backup-", NOTE)
_FROM_POSTGRES = "Point [store] url at an empty database, and run `turnkeeper store copy` before any gateway starts."
_WAY_BACK = "Only to go back to the earlier release, rename {} to state.db. That release may repeat unfinished work."


def write(home: Path, target: Path, *, with_secrets: bool) -> list[str]:
    """Returns the steps that a restore takes after unpacking. The archive holds them too."""
    url, redactor = stores.url_of(home), None if with_secrets else Redactor(home)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix="turnkeeper-backup-") as folder:
        store, draft = Path(folder, "state.db"), Path(folder, "draft")
        older = stores.copy(home, url, store)
        copies = [store, older] if older else [store]
        for copy in copies:
            if redactor:
                snapshot.seal(copy, Vault(home / "secret.key", Scanner(redactor.to_seal)), redactor.to_seal)
            copy.chmod(0o600)
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=6) as archive:
                for copy in copies:
                    archive.add(copy, copy.name)
                _Packer(archive, redactor, Path(folder).name).add_home(home)
                steps = [*(redactor.advice() if redactor else ()), *([_FROM_POSTGRES] if url else ())]
                steps += [_WAY_BACK.format(older.name)] if older else []
                _add_note(archive, steps)
            stream.flush()
            os.fsync(stream.fileno())
        draft.rename(target)
    return steps


class _Packer:
    def __init__(self, archive: tarfile.TarFile, redactor: Redactor | None, own_folder: str) -> None:
        self._archive, self._redactor, self._own_folder = archive, redactor, own_folder

    def add_home(self, home: Path) -> None:
        """A link in the home itself, say into a dotfiles repository, is followed. Deeper ones stay links."""
        for path in sorted(home.iterdir()):
            if not path.name.startswith(_NEVER) and path.exists():
                self._add(path.name, path.resolve())

    def _add(self, name: str, path: Path) -> None:
        if path.name == self._own_folder or (self._redactor and self._redactor.refuses(name, path)):
            return
        with contextlib.suppress(FileNotFoundError):  # a running turn has just removed it
            if self._redactor and path.is_file() and not path.is_symlink():
                self._add_file(name, path, self._redactor.contents(name, path))
            else:
                self._archive.add(path, name, recursive=False)
            for child in sorted(path.iterdir()) if path.is_dir() and not path.is_symlink() else ():
                self._add(f"{name}/{child.name}", child)

    def _add_file(self, name: str, path: Path, contents: bytes | Path | None) -> None:
        if isinstance(contents, bytes):
            _add_bytes(self._archive, name, contents, path.stat().st_mode & 0o7777)
        elif contents:
            self._archive.add(contents, name)


def _add_note(archive: tarfile.TarFile, steps: list[str]) -> None:
    lines = "".join(
        f"- {step}\n" for step in ("Stop every process that uses the store which this one replaces.", *steps)
    )
    text = f"This home comes from a backup. Before you use it:\n\n{lines}"
    _add_bytes(archive, NOTE, text.encode(errors="backslashreplace"), 0o600)


def _add_bytes(archive: tarfile.TarFile, name: str, data: bytes, mode: int) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = len(data), mode, int(time.time())
    member.uid, member.gid = os.getuid(), os.getgid()
    archive.addfile(member, io.BytesIO(data))
