"""What is still to be sent. Rows are added in the transaction that makes them due, before anything is sent."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from turnkeeper.config.targets import is_conversation
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Asked, Ended
from turnkeeper.core.people import OWNER
from turnkeeper.core.text import one_line
from turnkeeper.store import deleted_chats
from turnkeeper.store.ids import new_id
from turnkeeper.store.notifications import Notification
from turnkeeper.store.protocol import Db, Row

UNSENT = "(status = 'pending' OR status = 'sending')"
_NO_LONGER_DIRECT = "It was meant for a direct chat, and other people are now in that chat."
# A closed chat still gets its own notes, such as a pairing code.
_GUARDS = f"""SELECT target, turn, account, is_closed, turn IS NULL AND session = target AS is_own_note,
                  is_private OR turn <= private_until AS is_private
              FROM deliveries LEFT JOIN sessions ON name = target WHERE id = $id AND {UNSENT}"""

log = logging.getLogger(__name__)


class Queue(NamedTuple):
    """Deliveries keep their order within a queue. A delivery that keeps failing holds up no other queue."""

    target: str
    session: str

    @property
    def key(self) -> str:
        return f"{self.target}\n{self.session}"

    @classmethod
    def of(cls, key: str) -> "Queue":
        target, _, session = key.partition("\n")
        return cls(target, session)


class DeliveryDue(Notification, frozen=True):
    queue: Queue


class Head(Struct, frozen=True):
    """The oldest unsent delivery of a queue."""

    id: str
    attempts: int
    failures: int  # in a row. Clearing this count has the delivery tried at once.


class Attempt(Struct, frozen=True):
    """One try at a delivery. Its writes count only while no later try has begun."""

    id: str
    number: int
    kind: str
    turn: str | None
    body: str | None  # sealed
    parts_sent: int
    in_doubt: bool
    failures: int
    tried_seconds: float
    is_for_an_admin: bool  # for a request: it is sent outside its turn's session


def due_to(targets: Sequence[str], ending: Ended) -> Sequence[str]:
    if ending.reason is Reason.SUPERSEDED:  # In a conversation, the turn that superseded it answers.
        return [target for target in targets if not is_conversation(target)]
    return () if ending.reason is Reason.SILENT else targets


async def add_ending(db: Db, turn: int, targets: Sequence[str], ending: Ended) -> None:
    """The id is derived from the turn's, so a receiver recognises the repeat if a restored turn ends a second time."""
    query = """
        INSERT INTO deliveries (id, target, session, space, kind, turn, in_doubt, is_news,
                                created_at, queued_at, due_at)
        SELECT 'd' || substr(id, 2) || $suffix, $target, session, space, 'ending', n, restored_seq IS NOT NULL,
               $is_read AND session <> $target, $now, $now, $now
        FROM turns JOIN sessions ON name = session WHERE n = $n RETURNING session"""
    for place, target in enumerate(due_to(targets, ending)):
        suffix, is_read = f"{place:02x}", is_conversation(target)
        (session,) = await db.one(query, n=turn, suffix=suffix, target=target, is_read=is_read, now=ending.at)
        db.notify(DeliveryDue(Queue(target, session)))


async def add_request(db: Db, turn: int, queue: Queue, asked: Asked) -> None:
    await _add(db, queue, "request", asked.pending.id, asked.at, turn=turn)


async def add_note(db: Db, targets: Iterable[str], text: str, now: float, *, session: str | None = None) -> None:
    """Queues a note from the runtime, such as the reply to a command. `session` defaults to the target's own."""
    for target in targets:
        unread = is_conversation(target) and session not in (None, target)
        await _add(db, Queue(target, session or target), "note", text, now, unread=unread)


async def add_files(db: Db, turn: str, targets: Iterable[str], text: str, now: float) -> None:
    """Queues the files of an ended turn, under a text, for targets that do not get its ending."""
    n, session = await db.one("SELECT n, session FROM turns WHERE id = $turn", turn=turn)
    for target in targets:
        await _add(db, Queue(target, session), "files", text, now, turn=n, unread=is_conversation(target))


async def add_stop(db: Db, target: str, body: str, now: float) -> None:
    """Queues a stop for a remote agent. The stop is in no session's queue, since it has to outlast the session."""
    await _add(db, Queue(target, new_id("stop", now)), "stop", body, now)


async def _add(
    db: Db, queue: Queue, kind: str, body: str, now: float, *, turn: int | None = None, unread: bool = False
) -> None:
    query = f"""
        INSERT INTO deliveries (id, target, session, kind, turn, body, is_news, created_at, queued_at, due_at, space)
        VALUES ($id, $queue.target, $queue.session, $kind, $turn, $body, $unread, $now, $now, $now,
                coalesce((SELECT space FROM sessions WHERE name = $queue.session), '{OWNER}'))"""
    sealed = db.vault.seal(body)
    await db.run(query, id=new_id("d", now), queue=queue, kind=kind, turn=turn, body=sealed, unread=unread, now=now)
    db.notify(DeliveryDue(queue))


async def withhold(db: Db, chat: str) -> bool:
    """No note or turn that exists by now may be delivered to the chat. Returns whether any was waiting to be."""
    query = "UPDATE sessions SET private_until = (SELECT coalesce(max(n), 0) FROM turns) WHERE name = $chat"
    await db.run(query, chat=chat)
    query = "UPDATE deliveries SET is_private = TRUE WHERE target = $chat AND status <> 'sent' RETURNING status"
    return not {"pending", "sending"}.isdisjoint(await db.column(query, chat=chat))


async def queues(db: Db) -> list[tuple[Queue, bool]]:
    """Returns the queues with something to send, oldest first, and whether each queue's last try failed."""
    query = f"""SELECT target, session, max(failures) AS failures FROM deliveries WHERE {UNSENT}
                GROUP BY target, session ORDER BY min(n)"""
    return [(Queue(row.target, row.session), row.failures > 0) for row in await db.run(query)]


async def unsent(db: Db) -> dict[str, int]:
    """Counts the deliveries of each status that may need a person's attention."""
    query = "SELECT count(*) FROM deliveries WHERE status = $status"
    return {status: await db.value(query, status=status) or 0 for status in ("pending", "sending", "dead")}


async def head(db: Db, queue: Queue) -> Head | None:
    query = f"""SELECT id, attempts, failures FROM deliveries
                WHERE target = $queue.target AND session = $queue.session AND {UNSENT} ORDER BY n LIMIT 1"""
    return next((row.into(Head) for row in await db.run(query, queue=queue)), None)


async def begin(db: Db, delivery: str) -> Attempt | None:
    """Returns None if the delivery has been sent or discarded meanwhile, or is withheld and so is now dead."""
    for row in await db.run(_GUARDS, id=delivery):
        if why := await _why_withheld(db, row):
            await db.run("UPDATE deliveries SET status = 'dead', error = $why WHERE id = $id", id=delivery, why=why)
            log.warning("Delivery %s to %s is dead: %s", delivery, row.target, why)
    query = f"""UPDATE deliveries SET in_doubt = (in_doubt OR status = 'sending'), status = 'sending',
                    attempts = attempts + 1
                WHERE id = $id AND {UNSENT} RETURNING id, attempts AS number, kind, body, parts_sent, in_doubt,
                    failures, tried_seconds, (SELECT id FROM turns WHERE turns.n = turn) AS turn,
                    session <> (SELECT session FROM turns WHERE turns.n = turn) AS is_for_an_admin"""
    return next((row.into(Attempt, in_doubt=bool(row.in_doubt)) for row in await db.run(query, id=delivery)), None)


async def _why_withheld(db: Db, delivery: Row) -> str | None:
    is_private, is_closed = delivery.is_private, delivery.is_closed and not delivery.is_own_note
    may_be_deleted = not (delivery.account or delivery.is_own_note) and is_conversation(delivery.target)
    if may_be_deleted and (kept := await deleted_chats.guards(db, delivery.target)):
        is_private = is_private or kept.has_newcomers or 0 < (delivery.turn or 0) <= kept.private_until
        is_closed = kept.is_closed
    if is_private:
        return _NO_LONGER_DIRECT
    return "Its chat's account is no longer served." if is_closed else None


async def part_sent(db: Db, attempt: Attempt, parts_sent: int) -> bool:
    """Returns False if another worker has taken the delivery over, or a person has discarded it."""
    query = """UPDATE deliveries SET parts_sent = $parts_sent, in_doubt = FALSE, failures = 0
               WHERE id = $attempt.id AND attempts = $attempt.number AND status <> 'discarded'"""
    return bool(await db.count_changed(query, attempt=attempt, parts_sent=parts_sent))


async def sent(db: Db, attempt: Attempt) -> None:
    """An ending's row stays as its record. Any other row stays only until its target's session has read it."""
    query = "UPDATE deliveries SET status = 'sent', error = NULL WHERE id = $id AND (kind = 'ending' OR is_news)"
    if not await db.count_changed(query, id=attempt.id):
        await db.run("DELETE FROM deliveries WHERE id = $id", id=attempt.id)


async def failed(
    db: Db, attempt: Attempt, error: str, *, in_doubt: bool, tried_seconds: float, due_at: float | None
) -> None:
    """With no `due_at` the delivery is dead. That time is only shown: the worker times a backoff by its own clock."""
    query = """UPDATE deliveries SET status = $status, error = $error, in_doubt = (in_doubt OR $doubt),
                   failures = failures + 1, tried_seconds = $tried, due_at = coalesce($due_at, due_at)
               WHERE id = $attempt.id AND attempts = $attempt.number AND status = 'sending'"""
    status, error = "dead" if due_at is None else "pending", one_line(db.vault.scanner.mask(error), 500)
    await db.run(query, attempt=attempt, status=status, error=error, doubt=in_doubt, tried=tried_seconds, due_at=due_at)


async def hurry(db: Db, prefix: str, now: float) -> None:
    """Cuts short the backoff of every target with this prefix, for example because its channel is back."""
    query = """UPDATE deliveries SET due_at = $now, failures = 0
               WHERE status = 'pending' AND failures > 0 AND substr(target, 1, length($prefix)) = $prefix
               RETURNING n, target, session"""
    for row in sorted(await db.run(query, prefix=prefix, now=now), key=lambda row: row.n):
        db.notify(DeliveryDue(Queue(row.target, row.session)))
