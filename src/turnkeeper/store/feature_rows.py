"""Where the tables that features own meet the store's: reserved sessions, deletion, retention and restores."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from turnkeeper.store.protocol import Db


class Spawned(NamedTuple):
    """Work that one session has made, such as a job, and that runs in a session of its own."""

    session: str
    kept_because: str | None  # a sentence for the user, if the work is still needed and so is not deleted


class FeatureRows(Protocol):
    """Override only what concerns the feature. Each method runs inside the store's transaction."""

    async def lock(self, db: Db) -> None:
        """Take the feature's own lock, which comes before any session's."""
        return

    async def spawned_by(self, db: Db, session: str) -> list[Spawned]:
        return []

    async def forget_turns(self, db: Db, column: str, value: object) -> None:
        """The turns whose `column` has this value are about to be deleted."""
        return

    async def forget_sessions(self, db: Db, sessions: Sequence[str]) -> None:
        """These sessions are being deleted."""
        return

    async def release(self, db: Db, session: str, reserved_for: str) -> bool:
        """Delete the work that a session is reserved for, if it is this feature's. False if it still needs it."""
        return True

    async def finished_before(self, db: Db, instant: float, limit: int) -> list[str]:
        """The sessions of work that is over, and that have no turns left."""
        return []

    async def put_in_doubt(self, db: Db, now: float) -> None:
        """The store comes from a backup, so waiting work may have run since."""
        return


async def reserve(db: Db, session: str, origin: str | None, now: float) -> None:
    """From now on, a message of any other origin ends as `refused` there. None frees the session."""
    query = """INSERT INTO sessions (name, only_from, created_at, updated_at) VALUES ($session, $origin, $now, $now)
               ON CONFLICT (name) DO UPDATE SET only_from = $origin"""
    await db.run(query, session=session, origin=origin, now=now)
