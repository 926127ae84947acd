"""Making, opening and migrating `state.db`.

Nothing here or anywhere else opens the file outside SQLite: closing such a handle would drop this process's locks.
"""

import contextlib
import glob
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import apsw

from turnkeeper.core.errors import DamageError, StoreError
from turnkeeper.store.sqlite import preflight
from turnkeeper.system.files import changing

LOCK_SECONDS = 8
DAMAGE = (apsw.CorruptError, apsw.NotADBError)
_APPLICATION_ID = 0x546B7072
MIGRATIONS = sorted((Path(__file__).parent.parent / "migrations" / "sqlite").glob("*.sql"))
_NETWORK_FILESYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "9p", "afs", "ceph", "fuse.sshfs", "fuse.glusterfs"}


def connect(path: Path, *, migrates: bool = True) -> apsw.Connection:
    """Connects to the store, and creates it if there is none. An unusable file is left as it is."""
    if not path.exists():
        _create(path)
    connection = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
    try:
        connection.set_busy_timeout(LOCK_SECONDS * 1000)
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)  # Closing must not write to a refused file.
        preflight.check_is_whole(path, connection)
        version = _version(connection, path)
        if not version and path.with_name("owners").exists():
            raise DamageError(f"The store {path} is damaged: it has been used, and is empty. {preflight.WAY_BACK}")
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        connection.execute("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON").fetchall()
        connection.pragma("temp_store", "memory")  # or a savepoint's pages, with their text, spill to a temporary file
        if migrates or not version:
            if version < len(MIGRATIONS):
                _migrate(connection, path)
            if connection.pragma("journal_mode") != "wal":  # restored from a backup
                run_when_unlocked(connection, "PRAGMA journal_mode=WAL")
    except BaseException:
        connection.close()
        raise
    return connection


@contextlib.contextmanager
def opened(path: Path, connect: Callable[[Path], apsw.Connection] = connect) -> Iterator[apsw.Connection]:
    """Yields a connection for one piece of work, and raises SQLite's errors as StoreError."""
    try:
        with contextlib.closing(connect(path)) as connection:
            yield connection
    except apsw.Error as error:
        raise explain(path, error) from error


def _create(path: Path) -> None:
    """Builds the store under another name, so that a killed first start leaves no store that looks damaged."""
    target = path.resolve()
    draft = target.with_name(f"{target.name}-new")
    with changing(path.parent):
        if path.exists():  # Another process was first.
            return
        preflight.check_is_new(path)
        for leftover in target.parent.glob(f"{glob.escape(draft.name)}*"):
            leftover.unlink()
        with contextlib.closing(apsw.Connection(str(draft))) as connection:
            connection.pragma("synchronous", "off")
            _migrate(connection, draft)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.rename(target)


def run_when_unlocked(connection: apsw.Connection, sql: str) -> None:
    """Run `sql` once the lock is free. SQLite's own waiting backs off so far that a busy neighbour could starve us."""
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            connection.execute(sql).fetchall()
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.001)


def _version(connection: apsw.Connection, path: Path) -> int:
    query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
    application, version, tables = connection.execute(query + "FROM pragma_application_id, pragma_user_version").get
    if tables and application != _APPLICATION_ID:
        raise StoreError(f"{path} is another program's database. Move it away, or set TURNKEEPER_HOME elsewhere.")
    if version > (newest := len(MIGRATIONS)):
        raise StoreError(
            f"{path} was written by a newer Turnkeeper (format {version}; this one reads up to {newest}). "
            "Upgrade Turnkeeper to open it."
        )
    return int(version)


def _migrate(connection: apsw.Connection, path: Path) -> None:
    """A store in use is always in WAL mode. So an older store in another mode is a backup, and is marked as one."""
    path.chmod(0o600)
    if not connection.pragma("user_version"):
        run_when_unlocked(connection, "PRAGMA journal_mode=WAL")
    run_when_unlocked(connection, "BEGIN IMMEDIATE")
    due = MIGRATIONS[_version(connection, path) :]  # another process may have been first
    for migration in due:
        connection.execute(migration.read_text(encoding="utf-8"))
    if due and connection.pragma("journal_mode") != "wal":
        connection.execute("INSERT INTO backups (taken_at) SELECT coalesce(max(updated_at), 0) FROM sessions")
    connection.execute(f"PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={len(MIGRATIONS)}; COMMIT")


def explain(path: Path, error: Exception) -> StoreError:
    match error:
        case apsw.FullError():
            advice = "Free some disk space."
        case apsw.BusyError():
            advice = "Another process is holding it; resume or end that process."
        case apsw.CorruptError() | apsw.NotADBError():
            return DamageError(describe_damage(path, error))
        case _:
            advice = "Check the disk's free space, and the permissions of the file and its folder."
    return StoreError(f"Cannot use the store {path}: {error}. {advice}")


def describe_damage(path: Path, error: Exception) -> str:
    return f"The store {path} is damaged: {error}. {preflight.WAY_BACK}"


def network_mount_warning(path: Path, mounts: Path = Path("/proc/self/mounts")) -> str | None:
    """SQLite's locks and shared memory do not hold over a network."""
    if not mounts.exists():
        return None
    folder, kind, longest = f"{path.parent.resolve()}/", "", 0
    for line in mounts.read_text(errors="replace").splitlines():
        point, filesystem = line.split(" ")[1:3]
        point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point).rstrip("/") + "/"
        if folder.startswith(point) and len(point) >= longest:
            longest, kind = len(point), filesystem
    if kind not in _NETWORK_FILESYSTEMS:
        return None
    return f"{path} is on a network filesystem ({kind}), where SQLite can lose data. Move the home to a local disk."
