"""Deleting everything that the store holds of a user, in short transactions. What is cut off can be run again."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from turnkeeper.core.endings import Reason
from turnkeeper.core.errors import ConflictError
from turnkeeper.store import (
    api_keys,
    budget_notices,
    deleted_chats,
    deletion,
    files,
    ledger,
    pairings,
    quotations,
    settling,
    spaces,
    transfers,
)
from turnkeeper.store.feature_rows import FeatureRows
from turnkeeper.store.protocol import Db, Store
from turnkeeper.system.clock import Clock

_AT_ONCE = 20  # Erasing one turn from a large search index takes milliseconds, in which SQLite serves nobody.
_PAUSE, _MOST_PAUSES = 0.1, 300
_DELETE_IF_EMPTY = """DELETE FROM sessions WHERE name = $session AND space <> $user
                        AND NOT EXISTS (SELECT 1 FROM turns WHERE session = $session)"""


async def shut_out(db: Db, user: str) -> int:
    """Takes away the user's keys and paired accounts, and returns how many there were. Closes their chats too."""
    for chat in sorted(await spaces.direct_chats_of(db, user)):
        await spaces.set_closed(db, chat, True)
    return await api_keys.revoke_all(db, user) + await pairings.forget(db, user)


class Deleted(NamedTuple):
    sessions: list[str]
    turns: int


async def erase(store: Store, clock: Clock, user: str, features: Sequence[FeatureRows]) -> Deleted:
    """If the user's name is a chat account, that account's turns from before the home had users go too."""
    if ":" in user:
        await store.write(transfers.claim_for, features, user)
    in_groups, sessions, turns, pauses = set[str](), list[str](), 0, 0
    while True:
        # This is done in each round, since a turn that has yet to stop may make more work.
        in_groups |= set(await store.write(_forget_work, user, features))
        if turn := await store.write(_stop_turns, user, in_groups, clock.now()):
            if (pauses := pauses + 1) > _MOST_PAUSES:
                raise ConflictError(f"Turn {turn} has been asked to stop, and has not yet. Delete the user again.")
            await asyncio.sleep(_PAUSE)
            continue
        while count := await store.write(_delete_turns, user, features):
            turns += count
        while await store.write(files.delete_uploads_of, user):
            pass
        while await store.write(quotations.erase_recorded, user, _AT_ONCE):  # Now no turn can quote the user anew.
            pass
        with contextlib.suppress(ConflictError):  # A message has just come.
            if not (deleted := await store.write(_delete_sessions, user, in_groups, features)):
                return Deleted(sessions, turns)
            sessions += deleted
            in_groups -= set(deleted)


async def _forget_work(db: Db, user: str, features: Sequence[FeatureRows]) -> list[str]:
    for feature in features:
        await feature.lock(db)
    return [session for feature in features for session in await feature.forget_user(db, user)]


async def _stop_turns(db: Db, user: str, in_groups: set[str], now: float) -> str | None:
    """Returns a turn that is still open."""
    query = "SELECT n, id, session, person, space FROM turns JOIN sessions ON name = session WHERE ended_at IS NULL"
    theirs = [row for row in await db.run(query) if user in (row.person, row.space) or row.session in in_groups]
    for row in theirs:
        await settling.stop(db, row.n, Reason.SESSION_RESET, now)
    return theirs[0].id if theirs else None


async def _delete_turns(db: Db, user: str, features: Sequence[FeatureRows]) -> int:
    """Deletes a batch of the user's turns, also from groups."""
    for feature in features:
        await feature.lock(db)
    query = """SELECT session, n, parent, (SELECT space FROM sessions WHERE name = session) AS space FROM turns
               WHERE person = $user AND ended_at IS NOT NULL LIMIT $most"""
    for session, n, parent, space in sorted(turns := await db.run(query, user=user, most=_AT_ONCE)):
        await db.lock(session)
        if space != user:
            await quotations.erase_turn(db, session, n)
        await deletion.delete_turns(db, "n", n, features)
        if parent:  # A turn that was delegated in a group has a session of its own there.
            await db.run(_DELETE_IF_EMPTY, session=session, user=user)
    return len(turns)


async def _delete_sessions(db: Db, user: str, in_groups: set[str], features: Sequence[FeatureRows]) -> list[str]:
    """Deletes a batch of sessions. Once there are none, it deletes what else the user has."""
    for feature in features:
        await feature.lock(db)
    own = await db.column("SELECT name FROM sessions WHERE space = $user LIMIT $most", user=user, most=_AT_ONCE)
    for session in (sessions := sorted({*own, *in_groups})):
        await db.lock(session)
        await db.run("UPDATE sessions SET only_from = NULL, is_closed = TRUE WHERE name = $session", session=session)
    if sessions:
        await deletion.delete_sessions(db, sessions, features)
    else:
        await deleted_chats.close(db, user)
        await ledger.forget(db, user)
        await budget_notices.forget(db, user)
        await db.run("DELETE FROM approvals WHERE person = $user", user=user)
        await db.run("DELETE FROM deliveries WHERE space = $user AND kind <> 'stop'", user=user)
    return sessions
