"""Where the tables that features own meet the store's: reserved sessions, deletion, retention and restores."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from turnkeeper.core.entries import Entry, Rule
from turnkeeper.store.files import Description
from turnkeeper.store.protocol import Db
from turnkeeper.store.system_events import SystemEvent

Documents = dict[str, Any]  # types, by "table.column"


class Spawned(NamedTuple):
    """Work that one session has made, such as a job, and that runs in a session of its own."""

    session: str
    kept_because: str | None  # a sentence for the user, if the work is still needed and so is not deleted


class FeatureRows:
    """Override only what concerns the feature. Each async method runs inside the store's transaction."""

    def documents(self) -> Documents:
        """Returns the type of each column in which the feature stores sealed JSON. Its table needs a column `n`."""
        return {}

    async def lock(self, db: Db) -> None:
        """Take the feature's own lock, which comes before any session's."""

    async def spawned_by(self, db: Db, session: str) -> list[Spawned]:
        return []

    async def forget_turns(self, db: Db, column: str, value: object) -> None:
        """The turns whose `column` has this value are about to be deleted."""

    async def forget_sessions(self, db: Db, sessions: Sequence[str]) -> None:
        """These sessions are being deleted."""

    async def forget_user(self, db: Db, user: str) -> list[str]:
        """Delete the user's work, finished or not. Returns the sessions of any such work that is in a group."""
        return []

    async def hand_over(self, db: Db, session: str, space: str) -> list[str]:
        """Move the lasting work that was made in a session to the session's new space. Returns the work's sessions."""
        return []

    async def leave_chat(self, db: Db, targets: Sequence[str], new_space: str, kept_in: str | None) -> None:
        """Others are now in a chat, whose past, if any, is in `kept_in`. `targets` has its name and any alias."""

    async def merge_user(self, db: Db, old: str, new: str) -> None:
        """What one user has becomes another's."""

    async def release(self, db: Db, session: str, reserved_for: str) -> bool:
        """Delete the work that a session is reserved for, if it is this feature's. False if the work is needed."""
        return True

    async def finished_before(self, db: Db, instant: float, limit: int) -> list[str]:
        """Returns the sessions whose work is over and that have no turns left."""
        return []

    async def put_in_doubt(self, db: Db, now: float) -> None:
        """The store comes from a backup, so waiting work may have run since."""


def documents(features: Sequence[FeatureRows]) -> Documents:
    """Returns the type of every column that holds sealed JSON, the store's own and the features'."""
    own = {"entries.body": Entry, "approvals.rule": Rule, "deliveries.body": str, "happenings.body": SystemEvent}
    own["files.body"] = Description
    return own | {column: kind for feature in features for column, kind in feature.documents().items()}


async def reserve(db: Db, session: str, space: str, origin: str | None, now: float) -> None:
    """From now on, a message of any other origin ends as `refused` there. None frees the session."""
    query = """INSERT INTO sessions (name, space, only_from, created_at, updated_at)
               VALUES ($session, $space, $origin, $now, $now) ON CONFLICT (name) DO UPDATE SET only_from = $origin"""
    await db.run(query, session=session, space=space, origin=origin, now=now)
