"""The outbox as people see it, and what they can do about a delivery: retry it, or discard it."""

from collections.abc import Sequence

from turnkeeper.core.errors import ConflictError, NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Outgoing, instant
from turnkeeper.store import outbox
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

_LISTED = """
    SELECT n, id, target, status, attempts, kind, (SELECT id FROM turns WHERE turns.n = turn), error,
           created_at, due_at, session
    FROM deliveries
"""


async def one(db: Db, delivery: str) -> Outgoing:
    for row in await db.run(f"{_LISTED} WHERE id = $1", delivery):
        return _outgoing(row)
    raise NotFoundError(f"There is no delivery {one_line(delivery, 60)}. List the deliveries to see their ids.")


async def listed(db: Db, status: str | None, limit: int, after: int | None = None) -> tuple[list[Outgoing], int | None]:
    """Newest first, and the cursor for the rest."""
    rows, rest = await page(db, _LISTED, {"status =": status}, limit, after)
    return [_outgoing(row) for row in rows], rest


async def retry(db: Db, ids: Sequence[str], now: float) -> list[Outgoing]:
    """Try them now, and for the whole retry period again. If one cannot be, none is."""
    queues: dict[outbox.Queue, None] = {}
    for delivery in ids:
        await _refuse_if_sent(db, delivery, "retry")
        for target, session in await db.run(
            """UPDATE deliveries SET status = 'pending', failures = 0, tried_seconds = 0, queued_at = $2, due_at = $2
               WHERE id = $1 AND status <> 'sending' AND status <> 'sent' RETURNING target, session""",
            *(delivery, now),
        ):
            queues[outbox.Queue(target, session)] = None
    for queue in queues:  # sends go in order, so it would wait out the back-off of one ahead of it
        await db.run(
            f"""UPDATE deliveries SET failures = 0, due_at = $3
                WHERE target = $1 AND session = $2 AND {outbox.UNSENT} AND failures > 0""",
            *(queue.target, queue.session, now),
        )
        db.notify(outbox.DeliveryDue(queue))
    return [await one(db, delivery) for delivery in ids]


async def retry_all(db: Db, target: str | None, now: float) -> list[Outgoing]:
    """Every one that is dead or failing, oldest first. A discarded one stays so."""
    rows = await db.run("SELECT id, target FROM deliveries WHERE status = 'dead' OR status = 'pending' ORDER BY n")
    ids = [delivery for delivery, its in rows if target in (None, its, its.partition(":")[0])]
    if target is not None and rows and not ids:
        others = one_line(", ".join(dict.fromkeys(its for _, its in rows)))
        raise NotFoundError(f"No delivery to {one_line(target, 80)} is dead or pending. These have some: {others}.")
    return await retry(db, ids, now)


async def discard(db: Db, ids: Sequence[str]) -> list[Outgoing]:
    """Give them up, so that what waits behind them goes out. A send that is under way may still arrive."""
    for delivery in ids:
        await _refuse_if_sent(db, delivery, "discard")
        query = (
            "UPDATE deliveries SET status = 'discarded' WHERE id = $1 AND status <> 'sent' RETURNING target, session"
        )
        await db.run("UPDATE deliveries SET in_doubt = TRUE WHERE id = $1 AND status = 'sending'", delivery)
        for target, session in await db.run(query, delivery):
            db.notify(outbox.DeliveryDue(outbox.Queue(target, session)))
    return [await one(db, delivery) for delivery in ids]


async def _refuse_if_sent(db: Db, delivery: str, action: str) -> None:
    if (await one(db, delivery)).status == "sent":
        raise ConflictError(f"Delivery {delivery} has been sent, so there is nothing to {action}.")


def _outgoing(row: Row) -> Outgoing:
    _, delivery, target, status, attempts, kind, turn, error, created_at, due_at, session = row
    next_try_at = instant(due_at) if status == "pending" else None
    return Outgoing(
        delivery, target, status, attempts, kind, turn, error, instant(created_at), next_try_at, session or None
    )
