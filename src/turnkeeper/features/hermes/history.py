"""The conversations in Hermes' `state.db`, as ended turns in the space of whoever had them."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from turnkeeper.core.people import OWNER, group_of
from turnkeeper.core.text import clean, count, one_line
from turnkeeper.features.cron.settings import home_zone
from turnkeeper.features.hermes.databases import Snapshot
from turnkeeper.features.hermes.journals import past_turns
from turnkeeper.features.hermes.messages import conversation
from turnkeeper.features.hermes.move import DELETED, Json, Move, seconds
from turnkeeper.features.hermes.people import UNKNOWN, WORKER, People
from turnkeeper.service.records import Records
from turnkeeper.store.imported import Conversation, Tally

_AT_ONCE = 100  # turns in a transaction, so that a running gateway is not held up
_DELEGATED, _BRANCHED = '"_delegate_from"', '"_branched_from"'  # in `model_config`
_UNATTENDED = ("cron", "subagent", "tool", "webhook", WORKER)
_WORKERS_PROMPT = re.compile(r"(?:\0json:.{0,40}?)?work kanban task ([\w-]+)")  # it may be a part, beside images


def sessions_in(state: Snapshot) -> list[Json]:
    """Only its first message shows that a session worked on a task. Such a session gets the task's id as `task`."""
    if not (sessions := state.table("sessions")):
        return []
    state.rows("CREATE INDEX IF NOT EXISTS in_order ON messages (session_id)")
    query = "SELECT content FROM messages WHERE session_id = ? AND role = 'user' ORDER BY rowid LIMIT 1"
    for session in sessions:
        for first in state.rows(query, session["id"]) if session.get("source") == "cli" else ():
            if found := _WORKERS_PROMPT.match(str(first["content"])):
                session |= {"source": WORKER, "task": found[1]}
    return sessions


class History:
    """`records` is None in a dry run on a home that has no store yet."""

    def __init__(self, move: Move, state: Snapshot, people: People, records: Records | None) -> None:
        self._move, self._state, self._people, self._records = move, state, people, records
        self._keep_days = move.imported.settings.store.keep_days
        self._tallies = defaultdict[str, Tally](Tally)  # by space
        self._sessions = defaultdict[str, set[str]](set)  # that got turns, by space
        self._expired = self._deleted = 0

    async def move(self, sessions: list[Json]) -> None:
        for batch in _batches(self._conversations(sessions)):
            tallies = [Tally(len(one.turns)) for one in batch]
            if self._records:
                tallies = await self._records.import_turns(batch, dry_run=self._move.dry_run)
            for one, tally in zip(batch, tallies, strict=True):
                total = self._tallies[space := one.turns[0].accepted.options.space]
                total.added += tally.added
                total.present += tally.present
                total.busy += tally.busy
                self._deleted += tally.deleted
                self._sessions[space].update([one.name] * bool(tally.added))
        self._report()

    def _conversations(self, sessions: list[Json]) -> Iterator[Conversation]:
        zone, is_shared = home_zone(self._move.imported), self._people.is_shared
        oldest = time.time() - self._keep_days * 86_400 if self._keep_days else 0
        query = "SELECT * FROM messages WHERE session_id = ? ORDER BY rowid"
        for chain in _chains(sessions):
            name = one_line(clean(f"hermes-{chain[0]['id']}"), 100)
            with self._move.attempt("history", name):
                rows = (row for session in chain for row in self._state.rows(query, session["id"]))
                messages = conversation(rows, seconds(chain[0].get("started_at"), time.time()))
                options = self._people.chats.of_session(chain[0]["id"], is_shared=is_shared).options(self._people.users)
                every = list(past_turns(name, messages, options, zone))
                turns = [turn for turn in every if turn.ending.at >= oldest]
                self._expired += len(every) - len(turns)
                title = clean(str(next(filter(None, (session.get("title") for session in chain)), "")))
                is_unattended = chain[0].get("source") in _UNATTENDED or _DELEGATED in str(chain[0].get("model_config"))
                earliest = tuple(turn.key for turn in every if turn.ending.at < oldest or turn is turns[0])
                for start in range(0, len(turns), _AT_ONCE):
                    after = turns[start - 1].key if start else None
                    some = tuple(turns[start : start + _AT_ONCE])
                    yield Conversation(name, title, some, after, is_unattended, earliest)

    def _report(self) -> None:
        move = self._move
        for space, tally in self._tallies.items():
            if tally.added:
                amount = f"{count(tally.added, 'turn')} in {count(len(self._sessions[space]), 'session')}."
                move.moved("history", space, f"{amount} {self._whose(space)}")
            elif tally.present:
                move.report("history", space, "kept ours", "Its turns are there already.")
            if tally.busy:
                why = f"{count(tally.busy, 'turn')} must wait, since a turn is open in their session. Import again."
                move.report("history", space, "not moved", why)
        if self._deleted:
            move.report("history", count(self._deleted, "deleted turn"), "not moved", DELETED)
        if self._expired:
            why = f"store.keep_days = {self._keep_days:g} would delete them at once. Raise it, and import again."
            move.report("history", count(self._expired, "old turn"), "not moved", why)

    def _whose(self, space: str) -> str:
        if space == OWNER:
            return "See `turnkeeper sessions list`, and go on with `turnkeeper chat --session NAME`."
        if group_of(space):
            return "They are the group's."
        if space == UNKNOWN:
            return f"Nothing says whose job or task they served. See `turnkeeper sessions list --user {UNKNOWN}`."
        if space in self._people.users.values():
            return "They are that user's alone."
        return "That account is not served here. If it is yours, add it to [users.owner] accounts."


def _chains(sessions: list[Json]) -> list[list[Json]]:
    """Group each session with those that continue it after a compaction, oldest first."""
    chains: list[list[Json]] = []
    open_ends: dict[object, list[Json]] = {}  # chains that a compaction has ended, by their last session
    for session in sorted(sessions, key=lambda one: seconds(one.get("started_at"), 0)):
        is_aside = session.get("source") in ("subagent", "tool")
        is_aside |= any(mark in str(session.get("model_config")) for mark in (_DELEGATED, _BRANCHED))
        chain = [] if is_aside else open_ends.pop(session.get("parent_session_id"), [])
        if not chain:
            chains.append(chain)
        chain.append(session)
        if session.get("end_reason") == "compression":
            open_ends[session["id"]] = chain
    return chains


def _batches(conversations: Iterable[Conversation]) -> Iterator[list[Conversation]]:
    batch: list[Conversation] = []
    for one in conversations:
        batch.append(one)
        if sum(len(each.turns) for each in batch) >= _AT_ONCE:
            yield batch
            batch = []
    if batch:
        yield batch
