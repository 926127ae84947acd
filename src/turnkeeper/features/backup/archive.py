"""Writing a backup's archive. It appears atomically, and only its owner can read it."""

import asyncio
import contextlib
import os
import tarfile
import tempfile
from pathlib import Path

from turnkeeper.app.wiring import feature_rows
from turnkeeper.config.home import BLOBS_FOLDER
from turnkeeper.features.backup import blobs, members, stores
from turnkeeper.features.backup.secrets import Redactor
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.redaction.vault import Vault
from turnkeeper.store.feature_rows import documents
from turnkeeper.store.sqlite import snapshot

NOTE = "RESTORE.txt"
# These are prefixes, so that a database's write-ahead log is left out along with the database.
_NEVER = ("state.db", "owners", "leader.lock", "gateway.url", "logs", "sandbox", "turnkeeper-backup-", NOTE)
_STOP_FIRST = "Stop every process that uses the store which this one replaces."
_FROM_POSTGRES = "Point [store] url at an empty database, and run `turnkeeper store copy` before any gateway starts."
_RESUME = (
    "Revoke the keys and approvals, and delete the users, that went after this backup was taken. "
    "Then run `turnkeeper users resume`. Until then only the owner is served."
)
_WAY_BACK = "Only to go back to the earlier release, rename {} to state.db. That release may repeat unfinished work."
_LEFT_OUT = "{folder}/{name}, of {uses}, is not in this backup: it {why}. Put it back if you have it."


def write(home: Path, target: Path, *, with_secrets: bool) -> list[str]:
    """Writes the archive, and returns the steps that a restore needs after unpacking. The archive lists them too."""
    url = stores.url_of(home)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix="turnkeeper-backup-") as folder:
        redactor = None if with_secrets else Redactor(home, Path(folder))
        store, draft = Path(folder, "state.db"), Path(folder, "draft")
        older = stores.copy(home, url, store)
        copies = [store, older] if older else [store]
        for copy in copies:
            if redactor:
                vault = Vault(home / "secret.key", Scanner(redactor.to_seal))
                snapshot.seal(copy, vault, redactor.to_seal, documents(feature_rows()))
            copy.chmod(0o600)
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=6) as archive:
                # The blobs come first, since the snapshot has to say which of them were left out.
                left_out = asyncio.run(blobs.add(archive, home, url, store, redactor))
                for copy in copies:
                    snapshot.settle_blobs(copy, left_out)
                    archive.add(copy, copy.name)
                for path in sorted(home.iterdir()):
                    if not path.name.startswith(_NEVER) and path.name != BLOBS_FOLDER and path.exists():
                        # A link in the home itself, say into a dotfiles repository, is followed. Deeper links are not.
                        _add_tree(archive, path.name, path.resolve(), redactor, skip=Path(folder).name)
                steps = [*(redactor.advice() if redactor else ()), *_left_out(store, left_out)]
                steps += [_FROM_POSTGRES] if url else []
                steps += [_RESUME] if snapshot.has_users(store) else []
                steps += [_WAY_BACK.format(older.name)] if older else []
                note = "\n- ".join(["This home comes from a backup. Before you use it:\n", _STOP_FIRST, *steps]) + "\n"
                members.add_bytes(archive, NOTE, note.encode(errors="backslashreplace"), 0o600)
            stream.flush()
            os.fsync(stream.fileno())
        draft.rename(target)
    return steps


def _left_out(store: Path, reasons: dict[str, str]) -> list[str]:
    uses = snapshot.uses_of(store, reasons)
    return [_LEFT_OUT.format(folder=BLOBS_FOLDER, name=name, uses=uses[name], why=why) for name, why in reasons.items()]


def _add_tree(archive: tarfile.TarFile, name: str, path: Path, redactor: Redactor | None, *, skip: str) -> None:
    """Adds a file or a whole folder. `skip` names the backup's temporary folder, which may lie inside the home."""
    if path.name == skip or (redactor and redactor.refuses(name, path)):
        return
    with contextlib.suppress(FileNotFoundError):  # A running turn may have just removed the file.
        contents = redactor.contents(name, path) if redactor and path.is_file() and not path.is_symlink() else path
        if isinstance(contents, bytes):
            members.add_bytes(archive, name, contents, path.stat().st_mode & 0o7777)
        elif contents:
            archive.add(contents, name, recursive=False)
        for child in sorted(path.iterdir()) if path.is_dir() and not path.is_symlink() else ():
            _add_tree(archive, f"{name}/{child.name}", child, redactor, skip=skip)
