"""Reading Hermes' SQLite files, even while Hermes writes to them."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from turnkeeper.core.errors import ConfigError
from turnkeeper.features.hermes.move import Json

_TRIES = 5
_LOG_HEADER = 32  # bytes, which change whenever the write-ahead log starts again


class Snapshot:
    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._connection, self._name = connection, name

    def rows(self, query: str, *arguments: object) -> list[Json]:
        """Raises ConfigError. Columns differ between versions of Hermes, so callers select `*` and use `get`."""
        try:
            return [dict(row) for row in self._connection.execute(query, arguments)]
        except sqlite3.Error as error:
            raise ConfigError(f"{self._name} cannot be read: {error}.") from None

    def table(self, name: str) -> list[Json]:
        """All the rows, oldest first, or none if this version of Hermes lacks the table."""
        exists = self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", name)
        return self.rows(f"SELECT * FROM {name} ORDER BY rowid") if exists else []


@contextlib.contextmanager
def snapshot_of(file: Path) -> Iterator[Snapshot]:
    """A private copy is opened, because even a read-only connection writes the `-shm` file beside a database."""
    with tempfile.TemporaryDirectory() as folder:
        if not any(_copy(file, Path(folder, "copy.db")) for _ in range(_TRIES)):
            raise ConfigError(f"Hermes keeps changing {file.name}. Stop Hermes, and import again.")
        with contextlib.closing(sqlite3.connect(Path(folder, "copy.db"))) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda data: data.decode(errors="replace")
            yield Snapshot(connection, file.name)


def _copy(file: Path, copy: Path) -> bool:
    """False if the copy may be torn. A log that has only grown is safe, since SQLite ignores an unfinished end."""
    before = _version(file)
    shutil.copyfile(file, copy)
    for suffix in ("-wal", "-journal"):
        Path(f"{copy}{suffix}").unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(f"{file.resolve()}{suffix}", f"{copy}{suffix}")
    return _version(file) == before


def _version(file: Path) -> tuple[int, int, bytes]:
    status, header = file.stat(), b""
    with contextlib.suppress(FileNotFoundError), Path(f"{file.resolve()}-wal").open("rb") as log:
        header = log.read(_LOG_HEADER)
    return status.st_mtime_ns, status.st_size, header
