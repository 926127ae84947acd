"""Deleting a session, or what is past `keep_days`, with everything that holds its words.

Work that a session made, such as a job, is deleted with that session only if the work is finished.
"""

import asyncio
import re
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import Replied, ToolFinished
from turnkeeper.core.errors import ConflictError
from turnkeeper.core.people import shown_session, unique_session
from turnkeeper.store import deleted_chats, files, journal, lookups, outbox, spaces, system_events
from turnkeeper.store.blobs.blobs import Blobs
from turnkeeper.store.feature_rows import FeatureRows, Spawned
from turnkeeper.store.protocol import Db, Store

LINGERS = (
    "Some of it lingers for now: another process is reading the store, so text is still in its write-ahead log, "
    "or a stored file could not be deleted. A running gateway keeps trying."
)
_AT_ONCE = 100
_TRIES = 80
_IS_UNUSED = f"""NOT {spaces.IS_SHOWN}
                 AND NOT EXISTS (SELECT 1 FROM deliveries WHERE target = name AND session = name AND {outbox.UNSENT})"""
IS_A_NOTE = "turn IS NULL AND kind <> 'stop'"  # A stop must still reach its remote agent, and holds only ids.


class Deleted(Struct, frozen=True):
    sessions: list[str]  # the session itself, and the sessions that it gave work to
    kept: list[str]  # a sentence for each piece of work that the session made and that stays
    unsent: int  # how many unsent deliveries were deleted
    is_scrubbed: bool  # False while another process's reading keeps text in the write-ahead log, or a blob is left


class _HooksBehindError(Exception):
    """Hooks are still being notified of the session's turns."""


async def delete_session(store: Store, blobs: Blobs, session: str, features: Sequence[FeatureRows]) -> Deleted:
    """Waits a while for hooks to be notified of the session's turns, but not for a hook that is stuck."""
    for _ in range(_TRIES):
        try:
            deleted = await store.write(_delete_session, session, features, waits_for_hooks=True)
            break
        except _HooksBehindError:
            await asyncio.sleep(0.1)
    else:
        deleted = await store.write(_delete_session, session, features, waits_for_hooks=False)
    is_swept = await blobs.sweep()
    return replace(deleted, is_scrubbed=await store.scrub() and is_swept)


async def _delete_session(db: Db, session: str, features: Sequence[FeatureRows], *, waits_for_hooks: bool) -> Deleted:
    for feature in features:
        await feature.lock(db)
    await db.lock(session)
    if not await db.run("SELECT 1 FROM sessions WHERE name = $session", session=session):
        raise lookups.no_such_session(session)
    sessions, kept = [session], []
    for one in sessions:  # The list grows by the sessions that each one gave work to.
        await _check_is_at_rest(db, one, waits_for_hooks)
        spawned = [Spawned(child, None) for child in await delegated_from(db, one)]
        spawned += [work for feature in features for work in await feature.spawned_by(db, one)]
        sessions += [work.session for work in spawned if not work.kept_because and work.session not in sessions]
        kept += [work.kept_because for work in spawned if work.kept_because]
    unsent = sum([await unsent_deliveries(db, one) for one in sessions])
    await delete_sessions(db, sessions, features)
    return Deleted(sessions, kept, unsent, is_scrubbed=False)


async def delete_sessions(db: Db, sessions: Sequence[str], features: Sequence[FeatureRows]) -> None:
    """The caller holds the features' locks. Raises ConflictError if a turn is open."""
    for one in sessions:
        await _check_is_at_rest(db, one, waits_for_hooks=False)
        await delete_turns(db, "session", one, features)
        notes = f"DELETE FROM deliveries WHERE {IS_A_NOTE} AND (session = $name OR target = $name AND status = 'sent')"
        await db.run(notes, name=one)
        await db.run("UPDATE deliveries SET is_news = FALSE WHERE target = $name AND is_news", name=one)
    await system_events.forget(db, "session", list(map(unique_session, sessions)))
    for feature in features:
        await feature.forget_sessions(db, sessions)
    for one in sessions:
        await _delete_with_its_owner(db, one, features)


async def unsent_deliveries(db: Db, session: str) -> int:
    query = f"SELECT count(*) FROM deliveries WHERE session = $session AND {outbox.UNSENT}"
    return await db.value(query, session=session) or 0


async def _check_is_at_rest(db: Db, session: str, waits_for_hooks: bool) -> None:
    await db.lock(session)
    if turn := await db.value("SELECT id FROM turns WHERE session = $name AND ended_at IS NULL LIMIT 1", name=session):
        raise ConflictError(f"Session {shown_session(session)!r} has an open turn, {turn}. Stop it first.")
    for owner in await db.column("SELECT DISTINCT owner FROM unobserved WHERE session = $name", name=session):
        if waits_for_hooks and await db.is_alive(owner):
            raise _HooksBehindError


async def delegated_from(db: Db, session: str) -> list[str]:
    """Returns the sessions of the turns that this session's turns have delegated."""
    query = "SELECT session FROM turns WHERE parent IN (SELECT id FROM turns WHERE session = $session)"
    return await db.column(query, session=session)


async def made_in(db: Db, session: str, tool: str, result: str, **arguments: str) -> list[str]:
    """Returns the ids of what a session made with a tool, which only its journals record. `result` captures an id."""
    query = "SELECT DISTINCT n FROM turns JOIN entries ON entries.turn = n WHERE session = $session AND body LIKE $text"
    named = []
    for n in await db.column(query, session=session, text=f'%"{tool}"%'):
        entries = await journal.read(db, n, masked=True)
        calls = [call for entry in entries if isinstance(entry, Replied) for call in entry.reply.message.calls]
        ours = {c.id for c in calls if c.name == tool and arguments.items() <= msgspec.json.decode(c.arguments).items()}
        texts = (entry.text for entry in entries if isinstance(entry, ToolFinished) and entry.call in ours)
        named += [found[1] for text in texts if (found := re.match(result, text))]
    return named


async def delete_turns(db: Db, column: str, value: object, features: Sequence[FeatureRows]) -> None:
    for feature in features:
        await feature.forget_turns(db, column, value)
    await db.run(f"DELETE FROM turns WHERE {column} = $value", value=value)


async def _delete_with_its_owner(db: Db, session: str, features: Sequence[FeatureRows]) -> None:
    """A session that is reserved for work which is still to run stays, empty."""
    origin = await db.value("SELECT only_from FROM sessions WHERE name = $session", session=session)
    if not origin or all([await feature.release(db, session, origin) for feature in features]):
        await deleted_chats.delete_session(db, session)


async def delete_ended(db: Db, before: float, features: Sequence[FeatureRows]) -> int:
    """Delete a batch of what ended before that instant and is no longer owed to anybody. Returns the batch's size."""
    if count := await _old_turns(db, before, features) or await _old_work(db, before, features):
        return count
    if count := await _old_chats(db, before) or await files.delete_uploads_before(db, before):
        return count
    notes = "DELETE FROM deliveries WHERE turn IS NULL AND status NOT IN ('pending', 'sending') AND queued_at < $before"
    return await db.count_changed(notes, before=before)


async def _old_turns(db: Db, before: float, features: Sequence[FeatureRows]) -> int:
    query = """SELECT session, n FROM turns WHERE ended_at < $before
                 AND NOT EXISTS (SELECT 1 FROM unobserved WHERE turn = turns.n)
                 AND id NOT IN (SELECT CASE WHEN joined THEN host ELSE owed.id END FROM deliveries
                                JOIN turns owed ON owed.n = turn WHERE deliveries.status IN ('pending', 'sending'))
                 AND n NOT IN (SELECT coalesce(turn, 0) FROM deliveries WHERE status IN ('pending', 'sending'))
               ORDER BY ended_at LIMIT $limit"""
    rows = await db.run(query, before=before, limit=_AT_ONCE)
    for session, n in sorted(rows, key=lambda row: row.session):
        await db.lock(session)
        await delete_turns(db, "n", n, features)
        await deleted_chats.delete_session(db, session, _IS_UNUSED)
    return len(rows)


async def _old_chats(db: Db, before: float) -> int:
    query = f"""SELECT name FROM sessions WHERE updated_at < $before AND (account IS NOT NULL OR space LIKE '#%')
                  AND {_IS_UNUSED} LIMIT $limit"""
    for chat in sorted(chats := await db.column(query, before=before, limit=_AT_ONCE)):
        await db.lock(chat)
        await deleted_chats.delete_session(db, chat, _IS_UNUSED)
    return len(chats)


async def _old_work(db: Db, before: float, features: Sequence[FeatureRows]) -> int:
    for feature in features:
        await feature.lock(db)
    sessions = [one for feature in features for one in await feature.finished_before(db, before, _AT_ONCE)]
    for session in sessions:
        await db.lock(session)
        if not await db.run("SELECT 1 FROM turns WHERE session = $name", name=session):  # It may have just run again.
            await _delete_with_its_owner(db, session, features)
    return len(sessions)
