"""What is still to be sent. Rows are added in the transaction that makes them due, before anything is sent."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from turnkeeper.config.targets import is_conversation
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Asked, Ended
from turnkeeper.core.text import one_line
from turnkeeper.store.ids import new_id
from turnkeeper.store.notifications import Notification
from turnkeeper.store.protocol import Db

UNSENT = "(status = 'pending' OR status = 'sending')"


class Queue(NamedTuple):
    """Deliveries keep their order within one of these. One that keeps failing holds up no other queue."""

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
    failures: int  # in a row; whoever wants it tried at once clears this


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


def due_to(targets: Sequence[str], ending: Ended) -> Sequence[str]:
    if ending.reason is Reason.SUPERSEDED:  # in a chat, its successor answers
        return [target for target in targets if not is_conversation(target)]
    return () if ending.reason is Reason.SILENT else targets


async def add_ending(db: Db, turn: int, targets: Sequence[str], ending: Ended) -> None:
    """The id follows from the turn's, so a receiver knows the repeat if a restored turn ends a second time."""
    for place, target in enumerate(due_to(targets, ending)):
        ((session,),) = await db.run(
            """INSERT INTO deliveries (id, target, session, kind, turn, in_doubt, is_news,
                                       created_at, queued_at, due_at)
               SELECT 'd' || substr(id, 2) || $2, $3, session, 'ending', n, restored_seq IS NOT NULL,
                      $4 AND session <> $3, $5, $5, $5
               FROM turns WHERE n = $1 RETURNING session""",
            *(turn, f"{place:02x}", target, is_conversation(target), ending.at),
        )
        db.notify(DeliveryDue(Queue(target, session)))


async def add_request(db: Db, turn: int, session: str, targets: Sequence[str], asked: Asked) -> None:
    """Ask in the chat that the message came from, which is its first target."""
    for target in targets[:1]:
        await _add(db, Queue(target, session), "request", asked.pending.id, asked.at, turn=turn)


async def add_note(db: Db, targets: Iterable[str], text: str, now: float, *, session: str | None = None) -> None:
    """The runtime's own words to people. With no `session`, they are a chat's own, such as the reply to a command."""
    for target in targets:
        is_news = is_conversation(target) and session not in (None, target)
        await _add(db, Queue(target, session or target), "note", text, now, is_news=is_news)


async def add_stop(db: Db, target: str, body: str, now: float) -> None:
    """For a remote agent. It is in no session's queue, since it has to outlast the session."""
    await _add(db, Queue(target, new_id("stop", now)), "stop", body, now)


async def _add(
    db: Db, queue: Queue, kind: str, body: str, now: float, *, turn: int | None = None, is_news: bool = False
) -> None:
    await db.run(
        """INSERT INTO deliveries (id, target, session, kind, turn, body, is_news, created_at, queued_at, due_at)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, $8)""",
        *(new_id("d", now), queue.target, queue.session, kind, turn, db.vault.seal(body), is_news, now),
    )
    db.notify(DeliveryDue(queue))


async def queues(db: Db) -> list[tuple[Queue, bool]]:
    """Those with something to send, oldest first, and whether each one's last try failed."""
    rows = await db.run(
        f"SELECT target, session, max(failures) FROM deliveries WHERE {UNSENT} GROUP BY target, session ORDER BY min(n)"
    )
    return [(Queue(target, session), failures > 0) for target, session, failures in rows]


async def unsent(db: Db) -> dict[str, int]:
    """How many there are of each status that may need a person."""
    query = "SELECT count(*) FROM deliveries WHERE status = $1"
    return {status: (await db.run(query, status))[0][0] for status in ("pending", "sending", "dead")}


async def head(db: Db, queue: Queue) -> Head | None:
    query = f"SELECT id, attempts, failures FROM deliveries WHERE target = $1 AND session = $2 AND {UNSENT} ORDER BY n"
    return next((Head(*row) for row in await db.run(f"{query} LIMIT 1", *queue)), None)


async def begin(db: Db, delivery: str) -> Attempt | None:
    """None if it has been sent or discarded meanwhile."""
    for number, kind, turn, body, parts_sent, in_doubt, failures, tried_seconds in await db.run(
        f"""UPDATE deliveries SET in_doubt = (in_doubt OR status = 'sending'), status = 'sending',
                attempts = attempts + 1
            WHERE id = $1 AND {UNSENT} RETURNING attempts, kind, (SELECT id FROM turns WHERE turns.n = turn), body,
                parts_sent, in_doubt, failures, tried_seconds""",
        delivery,
    ):
        return Attempt(delivery, number, kind, turn, body, parts_sent, bool(in_doubt), failures, tried_seconds)
    return None


async def part_sent(db: Db, attempt: Attempt, parts_sent: int) -> bool:
    """False if another courier has taken the delivery over, or a person has discarded it."""
    return bool(
        await db.run(
            """UPDATE deliveries SET parts_sent = $3, in_doubt = FALSE, failures = 0
               WHERE id = $1 AND attempts = $2 AND status <> 'discarded' RETURNING 1""",
            *(attempt.id, attempt.number, parts_sent),
        )
    )


async def sent(db: Db, attempt: Attempt) -> None:
    """An ending's row stays as its record. Any other stays only while it is news to its chat."""
    query = "UPDATE deliveries SET status = 'sent', error = NULL WHERE id = $1 AND (kind = 'ending' OR is_news)"
    if not await db.run(f"{query} RETURNING 1", attempt.id):
        await db.run("DELETE FROM deliveries WHERE id = $1", attempt.id)


async def failed(
    db: Db, attempt: Attempt, error: str, *, in_doubt: bool, tried_seconds: float, due_at: float | None
) -> None:
    """With no `due_at` it is dead. That time is only shown: the courier measures a back-off by its own clock."""
    await db.run(
        """UPDATE deliveries SET status = $3, error = $4, in_doubt = (in_doubt OR $5), failures = failures + 1,
               tried_seconds = $6, due_at = coalesce($7, due_at)
           WHERE id = $1 AND attempts = $2 AND status = 'sending'""",
        *(attempt.id, attempt.number, "dead" if due_at is None else "pending"),
        *(one_line(db.vault.scanner.mask(error), 500), in_doubt, tried_seconds, due_at),
    )


async def hurry(db: Db, prefix: str, now: float) -> None:
    """Cut short the back-off of every target that begins so: its channel is back, say."""
    rows = await db.run(
        """UPDATE deliveries SET due_at = $2, failures = 0
           WHERE status = 'pending' AND failures > 0 AND substr(target, 1, length($1)) = $1
           RETURNING n, target, session""",
        *(prefix, now),
    )
    for _, target, session in sorted(map(tuple, rows)):
        db.notify(DeliveryDue(Queue(target, session)))
