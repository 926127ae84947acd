"""Makes a missing `db.lock` fail on SQLite, where the single writer would otherwise hide it."""

import inspect

import pytest

from turnkeeper.store import fence, probing, remote_turns, requests, restores, sdk_retries
from turnkeeper.store.feature_rows import reserve
from turnkeeper.store.sqlite import store as sqlite_store

# These write a session's rows without its lock, and are safe on PostgreSQL for the reason given.
_LOCK_FREE = {
    fence.advance: "Its update is conditional on the position and the claim, and locks the row before any entry.",
    remote_turns.note_remote_turn: "It is one statement, which checks that the turn is open.",
    requests.move_deadlines: "It is one statement, which checks that each turn is waiting.",
    sdk_retries.hang_up: "It is one statement, which checks that the turn is open.",
    sdk_retries.take: "It holds the request's lock, and its one update checks that the turn is open.",
    restores.put_in_doubt: "It runs before the restored store takes work, and a second process waits on its first row.",
    probing.rehearse: "Its session is this process's own, and is gone before the commit.",
    reserve: "It is one statement, on a session whose name is new or whose lock the caller holds.",
}
_EXEMPT = {function.__code__ for function in _LOCK_FREE}
_SESSION_OF = {
    ("sessions", "INSERT"): "NEW.name",
    ("sessions", "UPDATE"): "NEW.name",
    ("sessions", "DELETE"): "OLD.name",
    ("turns", "INSERT"): "NEW.session",
    ("turns", "UPDATE"): "NEW.session",
    ("turns", "DELETE"): "OLD.session",
    ("entries", "INSERT"): "(SELECT session FROM turns WHERE n = NEW.turn)",
}


@pytest.fixture(autouse=True)
def unlocked_writes(monkeypatch):
    """Fails the test if a SQLite store in this process writes a session, a turn or an entry without the lock."""
    found, held = [], None  # `held` is None outside a write.
    attach, attempt = sqlite_store.SqliteStore.attach, sqlite_store.SqliteStore._attempt

    def check(table, session):
        if held is not None and session not in held and (writer := _writer_that_needs_the_lock()):
            found.append(f"{writer} wrote to {table} without the lock of the session {session!r}")

    def attach_with_triggers(self, writer, *rest):
        writer.create_scalar_function("check_lock", check)
        for (table, event), session in _SESSION_OF.items():
            trigger = f"CREATE TEMP TRIGGER IF NOT EXISTS {table}_{event} AFTER {event} ON main.{table}"
            writer.execute(f"{trigger} BEGIN SELECT check_lock('{table}', {session}); END")
        attach(self, writer, *rest)

    def attempt_with_locks(self, write):
        nonlocal held
        held = set()
        try:
            return attempt(self, write)
        finally:
            held = None

    async def lock(_db, name):
        if held is not None:
            held.add(name)

    monkeypatch.setattr(sqlite_store.SqliteStore, "attach", attach_with_triggers)
    monkeypatch.setattr(sqlite_store.SqliteStore, "_attempt", attempt_with_locks)
    monkeypatch.setattr(sqlite_store._Connection, "lock", lock)
    yield found
    assert found == []


def _writer_that_needs_the_lock():
    """Returns the name of the function whose statement is running, or None if that function is exempt."""
    frame = inspect.currentframe()
    while frame.f_globals["__name__"].rpartition(".")[2] in ("locks", "store", "protocol", "journal"):
        frame = frame.f_back
    return None if frame.f_code in _EXEMPT else frame.f_code.co_qualname
