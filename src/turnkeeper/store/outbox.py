"""What is still to be sent. Rows are added in the transaction that makes them due, before anything is sent."""

from collections.abc import Iterable, Sequence

import msgspec
from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Asked, Ended
from turnkeeper.core.errors import ConflictError, NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Outgoing, instant
from turnkeeper.store import journal
from turnkeeper.store.ids import new_id
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, News, Row

TOPIC = "deliveries"
_UNSENT = "(status = 'pending' OR status = 'sending')"
_LISTED = """
    SELECT n, id, target, status, attempts, kind, (SELECT id FROM turns WHERE turns.n = turn), error, created_at, due_at
    FROM deliveries
"""


class Attempt(Struct, frozen=True):
    """One try at a delivery. Its writes count only while no later try has begun."""

    id: str
    number: int
    kind: str
    turn: str | None
    body: str | None
    parts_sent: int
    in_doubt: bool
    failures: int
    queued_at: float


def due_to(targets: Sequence[str], ending: Ended) -> Sequence[str]:
    if ending.reason is Reason.SUPERSEDED:  # in a chat, its successor answers
        return [target for target in targets if target.startswith("webhook:")]
    return () if ending.reason is Reason.SILENT else targets


async def add_ending(db: Db, turn: int, targets: Sequence[str], ending: Ended) -> None:
    for target in due_to(targets, ending):
        await _add(db, target, "ending", turn, None, ending.at)


async def add_request(db: Db, turn: int, targets: Sequence[str], asked: Asked) -> None:
    """Ask in the chat that the message came from, which is its first target."""
    for target in targets[:1]:
        await _add(db, target, "request", turn, asked.pending.id, asked.at)


async def add_note(db: Db, targets: Iterable[str], text: str, now: float) -> None:
    """The runtime's own words to people: the reply to a command, or that a job has paused."""
    for target in targets:
        await _add(db, target, "note", None, text, now)


async def _add(db: Db, target: str, kind: str, turn: int | None, body: str | None, now: float) -> None:
    await db.run(
        """INSERT INTO deliveries (id, target, kind, turn, body, created_at, queued_at, due_at)
           VALUES ($1, $2, $3, $4, $5, $6, $6, $6)""",
        *(new_id("d", now), target, kind, turn, body and journal.sealed(db, body), now),
    )
    db.announce(News(TOPIC, target))


async def targets(db: Db) -> list[str]:
    return [target for (target,) in await db.run(f"SELECT DISTINCT target FROM deliveries WHERE {_UNSENT}")]


async def unsent(db: Db) -> dict[str, int]:
    """How many there are of each status but `sent`."""
    query = "SELECT count(*) FROM deliveries WHERE status = $1"
    return {status: (await db.run(query, status))[0][0] for status in ("pending", "sending", "dead")}


async def begin(db: Db, target: str, now: float) -> Attempt | float | None:
    """A try at the target's oldest unsent delivery, or the instant when that is due."""
    await db.lock(f"{TOPIC} {target}")
    query = f"SELECT n, due_at FROM deliveries WHERE target = $1 AND {_UNSENT} ORDER BY n LIMIT 1"
    for n, due_at in await db.run(query, target):
        if due_at > now:
            return float(due_at)
        ((delivery, number, kind, turn, body, parts_sent, in_doubt, failures, queued_at),) = await db.run(
            """UPDATE deliveries SET in_doubt = (in_doubt OR status = 'sending'), status = 'sending',
                   attempts = attempts + 1
               WHERE n = $1 RETURNING id, attempts, kind, (SELECT id FROM turns WHERE turns.n = turn), body,
                   parts_sent, in_doubt, failures, queued_at""",
            n,
        )
        body = body and msgspec.json.decode(db.vault.open(body))
        return Attempt(delivery, number, kind, turn, body, parts_sent, bool(in_doubt), failures, queued_at)
    return None


async def part_sent(db: Db, attempt: Attempt, parts_sent: int) -> bool:
    """False if another courier has taken the delivery over."""
    query = "UPDATE deliveries SET parts_sent = $3, in_doubt = FALSE, failures = 0 WHERE id = $1 AND attempts = $2"
    return bool(await db.run(f"{query} RETURNING 1", attempt.id, attempt.number, parts_sent))


async def sent(db: Db, attempt: Attempt) -> None:
    if attempt.kind == "ending":
        await db.run("UPDATE deliveries SET status = 'sent', error = NULL WHERE id = $1", attempt.id)
    else:
        await db.run("DELETE FROM deliveries WHERE id = $1", attempt.id)


async def failed(db: Db, attempt: Attempt, error: str, in_doubt: bool, due_at: float | None) -> None:
    """With no `due_at` it is dead."""
    await db.run(
        """UPDATE deliveries SET status = $3, error = $4, in_doubt = (in_doubt OR $5), failures = failures + 1,
               due_at = coalesce($6, due_at)
           WHERE id = $1 AND attempts = $2 AND status = 'sending'""",
        *(attempt.id, attempt.number, "dead" if due_at is None else "pending"),
        *(one_line(db.vault.scanner.mask(error), 500), in_doubt, due_at),
    )


async def hurry(db: Db, prefix: str, now: float) -> None:
    """Cut short the back-off of every target that begins so: its channel is back, say."""
    for (target,) in await db.run(
        """UPDATE deliveries SET due_at = $2, failures = 0
           WHERE status = 'pending' AND due_at > $2 AND substr(target, 1, length($1)) = $1 RETURNING target""",
        *(prefix, now),
    ):
        db.announce(News(TOPIC, target))


async def retry(db: Db, delivery: str, now: float) -> Outgoing:
    """Try a dead or pending delivery now, and for the whole retry period again."""
    if (await one(db, delivery)).status == "sent":
        raise ConflictError(f"Delivery {delivery} has been sent, so there is nothing to retry.")
    for (target,) in await db.run(
        """UPDATE deliveries SET status = 'pending', failures = 0, queued_at = $2, due_at = $2
           WHERE id = $1 AND (status = 'dead' OR status = 'pending') RETURNING target""",
        *(delivery, now),
    ):
        # Sends go in order, so it would wait out the back-off of one ahead of it.
        await db.run(
            "UPDATE deliveries SET due_at = $2 WHERE status = 'pending' AND due_at > $2 AND target = $1", target, now
        )
        db.announce(News(TOPIC, target))
    return await one(db, delivery)


async def one(db: Db, delivery: str) -> Outgoing:
    for row in await db.run(f"{_LISTED} WHERE id = $1", delivery):
        return _outgoing(row)
    raise NotFoundError(f"There is no delivery {one_line(delivery, 60)}. List the deliveries to see their ids.")


async def listed(db: Db, status: str | None, limit: int, after: int | None = None) -> tuple[list[Outgoing], int | None]:
    """Newest first, and the cursor for the rest."""
    rows, rest = await page(db, _LISTED, {"status =": status}, limit, after)
    return [_outgoing(row) for row in rows], rest


def _outgoing(row: Row) -> Outgoing:
    _, delivery, target, status, attempts, kind, turn, error, created_at, due_at = row
    next_try_at = instant(due_at) if status == "pending" else None
    return Outgoing(delivery, target, status, attempts, kind, turn, error, instant(created_at), next_try_at)
