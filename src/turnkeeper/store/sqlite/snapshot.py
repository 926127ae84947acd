"""The store as a backup holds it: one file, which knows that it is a backup."""

import contextlib
from pathlib import Path

import apsw

from turnkeeper.store.sqlite import file as sqlite_file


def take(store: Path, copy: Path, now: float) -> None:
    """A consistent copy, while others go on writing."""
    try:
        with contextlib.closing(sqlite_file.connect(store)) as source:
            source.execute("VACUUM INTO ?", (str(copy),))
    except apsw.Error as error:
        raise sqlite_file.explain(store if isinstance(error, sqlite_file.DAMAGE) else copy, error) from error
    mark(copy, now)


def mark(copy: Path, now: float) -> None:
    try:
        with contextlib.closing(apsw.Connection(str(copy))) as connection:
            connection.execute("PRAGMA journal_mode=DELETE").fetchall()
            connection.execute("INSERT INTO backups (taken_at) VALUES (?)", (now,))
    except apsw.Error as error:
        raise sqlite_file.explain(copy, error) from error
