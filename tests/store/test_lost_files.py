"""A state.db that is cut short, missing or replaced."""

import contextlib
import shutil
import tarfile

import apsw
import pytest

from tests.store.test_sqlite import run
from turnkeeper import Reason, TurnkeeperError


def rows(path, sql):
    with contextlib.closing(apsw.Connection(str(path))) as connection:
        return connection.execute(sql).fetchall()


def as_killed(home, copy):
    """A copy of the home in which the latest turn is only in the write-ahead log."""
    with contextlib.closing(apsw.Connection(str(home / "state.db"))) as neighbour:
        neighbour.execute("SELECT * FROM turns").fetchall()
        run(home)
        return shutil.copytree(home, copy)


def test_a_store_that_is_cut_short_is_refused_and_left_alone(tmp_path):
    run(tmp_path)
    store = tmp_path / "state.db"
    whole = store.read_bytes()
    for size in (0, 1, 99, 100, 4096, len(whole) // 2, len(whole) - 4096, len(whole) - 1):
        store.write_bytes(whole[:size])
        with pytest.raises(TurnkeeperError, match=rf"state\.db is damaged.* {size:,} bytes. Restore a backup"):
            run(tmp_path)
        assert store.read_bytes() == whole[:size]
    store.unlink()
    assert run(tmp_path).reason is Reason.ANSWERED


@pytest.mark.parametrize("size", [None, 0, 8192], ids=["missing", "empty", "short"])
def test_a_lost_store_is_refused_with_its_log_kept(tmp_path, size):
    run(tmp_path / "home")
    store = as_killed(tmp_path / "home", tmp_path / "killed") / "state.db"
    whole, log = store.read_bytes(), store.with_name("state.db-wal").read_bytes()
    store.unlink() if size is None else store.write_bytes(whole[:size])
    for _ in range(2):
        with pytest.raises(TurnkeeperError, match="Restore a backup"):
            run(store.parent)
    assert store.with_name("state.db-wal").read_bytes() == log
    store.write_bytes(whole)
    run(store.parent)
    assert rows(store, "SELECT count(*) FROM turns") == [(3,)]


def test_no_command_takes_an_empty_store_for_a_new_one(command):
    (command.home / "state.db").touch()
    for line in ("run Hi.", "doctor", "backup", "serve", "turns list", "cron list", "board list", "sessions delete s"):
        done = command(*line.split())
        assert done.returncode and "Restore a backup" in done.stdout + done.stderr, line
    assert (command.home / "state.db").stat().st_size == 0


def test_a_used_store_with_no_tables_is_refused(tmp_path):
    run(tmp_path)
    (tmp_path / "state.db").unlink()
    rows(tmp_path / "state.db", "PRAGMA journal_mode=WAL")
    with pytest.raises(TurnkeeperError, match="has been used, and is empty"):
        run(tmp_path)


def test_what_a_killed_first_start_left_is_cleared_away(tmp_path):
    for name in ("state.db-new", "state.db-new-wal"):
        (tmp_path / name).write_text("half written")
    assert run(tmp_path).reason is Reason.ANSWERED and not list(tmp_path.glob("*-new*"))


def test_a_backup_knows_that_it_is_one_even_beside_the_log_of_the_store_that_it_replaced(command, tmp_path):
    run(command.home)
    command("backup", tmp_path / "b.tgz")
    killed = as_killed(command.home, tmp_path / "killed")
    with tarfile.open(tmp_path / "b.tgz") as archive:
        archive.extract("state.db", killed, filter="data")
    command.environment["TURNKEEPER_HOME"] = str(killed)
    assert len(command.json("turns", "list")) == 1
    assert len(rows(killed / "state.db", "SELECT taken_at FROM backups")) == 1
    assert rows(killed / "state.db", "PRAGMA integrity_check") == [("ok",)]
    assert rows(command.home / "state.db", "SELECT * FROM backups") == []
