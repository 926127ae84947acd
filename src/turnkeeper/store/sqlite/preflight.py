"""Finding a file that SQLite would open without complaint, though it is not the store that was left here.

SQLite takes an empty or missing file for a new database, reads zeros past the end of a short one, and applies whatever
write-ahead log lies beside a file. Each would silently lose turns, so each is checked before the first statement.
"""

from pathlib import Path

import apsw

from turnkeeper.core.errors import DamageError, StoreError
from turnkeeper.store.sqlite.owners import is_in_use
from turnkeeper.system.files import changing

WAY_BACK = "Restore a backup, or move state.db and any state.db-wal and state.db-shm away to start afresh."
_HEADER_BYTES = 100
_MAGIC = b"SQLite format 3\0"


def check_is_new(path: Path) -> None:
    """Raises DamageError if there are signs that the missing file did once exist."""
    if _beside(path, "-wal").exists() or _beside(path, "-shm").exists():
        raise DamageError(f"The store {path} is missing, though its write-ahead log is there. Put it back. {WAY_BACK}")
    if is_in_use(path.with_name("owners")):
        raise DamageError(f"The store {path} is missing, though another process has it open. Stop that. {WAY_BACK}")


def check_is_whole(path: Path, connection: apsw.Connection) -> None:
    """A new store gets its name only once it is complete, so a short file is never one that is being made."""
    if (size := path.stat().st_size) < _HEADER_BYTES:
        raise _cut_short(path, size)
    if _has_a_foreign_log(path, connection):
        _discard_the_log(path, connection)
    # A checkpoint writes the header first and empties the log last, so the three are looked at in that order.
    expected, has_a_log, size = _expected_size(_header(connection)), _has_a_log(path), path.stat().st_size
    if size < expected and not (has_a_log and connection.execute("PRAGMA quick_check(1)").get == "ok"):
        raise _cut_short(path, size)


def _cut_short(path: Path, size: int) -> DamageError:
    return DamageError(f"The store {path} is damaged: it has been cut to {size:,} bytes. {WAY_BACK}")


def _beside(path: Path, suffix: str) -> Path:
    return Path(f"{path.resolve()}{suffix}")


def _has_a_log(path: Path) -> bool:
    try:
        return _beside(path, "-wal").stat().st_size > 0
    except FileNotFoundError:
        return False


def _header(connection: apsw.Connection) -> bytes:
    return connection.read("main", 0, 0, _HEADER_BYTES)[1]


def _expected_size(header: bytes) -> int:
    """Returns the page size times the number of pages. SQLite itself refuses a file that is no database."""
    return int.from_bytes(header[16:18]) * int.from_bytes(header[28:32]) if header.startswith(_MAGIC) else 0


def _has_a_foreign_log(path: Path, connection: apsw.Connection) -> bool:
    """A backup is not in WAL mode until it is opened, so a log beside it belongs to the store that it replaced."""
    return _has_a_log(path) and (header := _header(connection)).startswith(_MAGIC) and header[18] == 1


def _discard_the_log(path: Path, connection: apsw.Connection) -> None:
    with changing(path.parent):
        is_open_elsewhere = is_in_use(path.with_name("owners"))
        if not _has_a_foreign_log(path, connection):  # Another process was first.
            return
        if is_open_elsewhere:
            raise StoreError(f"{path} was replaced while another process was using it. Stop that process first.")
        _beside(path, "-shm").unlink(missing_ok=True)
        _beside(path, "-wal").unlink()
