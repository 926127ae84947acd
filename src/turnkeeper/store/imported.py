"""Turns that another program ran, which are stored whole and already ended, with their own dates.

They never pass through admission or settling, so no hook, delivery, tally or charge follows from them.
An import remembers what it has stored, so that the next one does not bring back what has been deleted since.
"""

import json
import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import Accepted, Compacted, Ended, Entry, Started, ToolFinished
from turnkeeper.core.messages import User
from turnkeeper.core.people import session_key
from turnkeeper.core.text import one_line
from turnkeeper.store import deletion, journal, spaces
from turnkeeper.store.filters import IMPORTED
from turnkeeper.store.ids import new_id
from turnkeeper.store.protocol import Db
from turnkeeper.store.search import index

_LONGEST_TITLE = 100
_RESERVED = re.compile(r"[a-z][a-z0-9_-]*:\S")  # how the sessions of chats, jobs and tasks begin


class PastTurn(Struct, frozen=True):
    key: str  # the same in every import
    digest: str  # changes if the turn has gone on since
    accepted: Accepted
    steps: tuple[Entry, ...]
    ending: Ended


class Conversation(Struct, frozen=True):
    """Consecutive turns of one session."""

    name: str  # unique, for a session that cannot be named by its title
    title: str
    turns: tuple[PastTurn, ...]
    after: str | None = None  # the key of the turn before these
    is_unattended: bool = False  # a job's run or a delegated task, which nobody would want to resume
    earliest: tuple[str, ...] = ()  # the keys of the session's first turn, and of older ones that are left out


class Tally(Struct):
    added: int = 0
    present: int = 0
    busy: int = 0  # turns that were left out because their session has an open turn
    deleted: int = 0  # turns that an earlier import stored, and that are gone


async def remember(db: Db, key: str) -> None:
    """Like a key that was stopped, this one makes nothing more. It is a hash, so it may outlast a deletion."""
    await db.run("INSERT INTO stopped_keys (dedup_key) VALUES ($key) ON CONFLICT DO NOTHING", key=key)


async def remembered(db: Db, keys: Sequence[str]) -> set[str]:
    query = f"SELECT dedup_key FROM stopped_keys WHERE dedup_key {db.is_among_names}"
    return set(await db.column(query, names=json.dumps(keys)))


async def add(db: Db, conversations: Sequence[Conversation], *, dry_run: bool) -> list[Tally]:
    """Stores the turns that are not there yet. With `dry_run` it only counts them, and needs no write."""
    if not dry_run:
        await db.lock("import")
    return [await _add(db, conversation, dry_run) for conversation in conversations]


async def _add(db: Db, conversation: Conversation, dry_run: bool) -> Tally:
    keys = [*conversation.earliest, *filter(None, [conversation.after]), *(turn.key for turn in conversation.turns)]
    query = f"""SELECT dedup_key, digest, n, session,
                    NOT EXISTS (SELECT 1 FROM turns later WHERE later.session = turns.session AND later.n > turns.n)
                    AS is_last
                FROM turns WHERE dedup_key {db.is_among_names} AND dedup_key IS NOT NULL"""
    known = {row.dedup_key: row for row in await db.run(query, names=json.dumps(keys))}
    deleted = await remembered(db, [key for key in keys if key not in known])
    turns = [turn for turn in conversation.turns if turn.key not in deleted]
    if deleted:  # The title, or a later turn's summary, would bring their words back.
        conversation = replace(conversation, title="")
        turns = [replace(one, steps=tuple(s for s in one.steps if not isinstance(s, Compacted))) for one in turns]
    # Only a session's last turn can be replaced by its longer self, since later turns were built on the others.
    due = [
        turn for turn in turns if (row := known.get(turn.key)) is None or (row.digest != turn.digest and row.is_last)
    ]
    tally = Tally(len(due), len(turns) - len(due), deleted=len(conversation.turns) - len(turns))
    if dry_run or not due:
        return tally
    session = next((row.session for row in known.values()), None) or await _new_session(db, conversation, due[0])
    await db.lock(session)
    if await db.run("SELECT 1 FROM turns WHERE session = $session AND ended_at IS NULL", session=session):
        return replace(tally, added=0, busy=len(due))
    for turn in due:
        if turn.key in known:
            await deletion.delete_turns(db, "n", known[turn.key].n, ())
        await _insert(db, session, turn, conversation)
        await remember(db, turn.key)
    query = "UPDATE sessions SET updated_at = $at WHERE name = $session AND updated_at < $at"
    await db.run(query, session=session, at=due[-1].ending.at)
    return tally


async def _new_session(db: Db, conversation: Conversation, turn: PastTurn) -> str:
    first, title = turn.accepted, one_line(db.vault.scanner.mask(conversation.title), _LONGEST_TITLE)
    names = [title] * (not _RESERVED.match(title)) + [f"{conversation.name} ({title})"] if title else []
    for name in (*names, conversation.name, new_id("s", first.at)):
        await db.lock(session := session_key(first.options.space, name))
        if await spaces.holder(db, session) is None:
            break
    query = "INSERT INTO sessions (name, space, created_at, updated_at) VALUES ($session, $space, $at, $at)"
    await db.run(query, session=session, space=first.options.space, at=first.at)
    return session


async def _insert(db: Db, session: str, turn: PastTurn, conversation: Conversation) -> None:
    query = """SELECT space, history, (SELECT CASE WHEN turns.history = sessions.history THEN history_id END FROM turns
                                       WHERE session = name ORDER BY n DESC LIMIT 1) AS history_id
               FROM sessions WHERE name = $session"""
    held, ending = await db.one(query, session=session), turn.ending
    title = conversation.title if held.history_id is None else ""
    accepted = replace(turn.accepted, title=title, options=turn.accepted.options.in_space(held.space))
    entries = [accepted, Started(accepted.at, first=held.history_id is None), *turn.steps, ending]
    n = await db.value(
        """INSERT INTO turns (id, session, history, history_id, origin, person, dedup_key, digest, owner, hosted,
                              can_ask, status, reason, seq, tool_calls, created_at, started_at, ended_at)
           VALUES ($id, $session, $held.history, $history_id, $origin, $accepted.options.user, $turn.key, $turn.digest,
               $db.me, FALSE, FALSE, $status, $reason, $seq, $calls, $accepted.at, $accepted.at, $turn.ending.at)
           RETURNING n""",
        id=(turn_id := new_id("t", accepted.at)),
        session=session,
        held=held,
        history_id=held.history_id or turn_id,
        origin=IMPORTED[conversation.is_unattended],
        accepted=accepted,
        turn=turn,
        status=ending.reason.status.value,
        reason=ending.reason.value,
        seq=len(entries) - 1,
        calls=sum(isinstance(entry, ToolFinished) for entry in turn.steps),
    )
    assert n is not None
    await journal.insert(db, n, 0, entries)
    if title:  # The title's words then find the session's first turn.
        accepted = replace(accepted, message=User(f"{title}\n{accepted.message.text}"))
    await index.add(db, n, accepted, ending, has_searched=False)
