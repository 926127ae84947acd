"""The outbox as people see it, and what they can do about a delivery: retry it, or discard it.

Where `space` is given, the deliveries of other spaces are not found.
"""

from collections.abc import Sequence

from turnkeeper.core.errors import ConflictError, NotFoundError
from turnkeeper.core.people import shown_session
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import Outgoing, instant
from turnkeeper.store import outbox
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

_LISTED = """SELECT n, id, target, status, attempts, kind, (SELECT id FROM turns WHERE turns.n = turn) AS turn, error,
                 created_at, due_at, nullif(session, '') AS session FROM deliveries"""


async def one(db: Db, space: str | None, delivery: str) -> Outgoing:
    for row in await db.run(f"{_LISTED} WHERE id = $id AND space = coalesce($space, space)", id=delivery, space=space):
        return _outgoing(row)
    raise NotFoundError(f"There is no delivery {one_line(delivery, 60)}. List the deliveries to see their ids.")


async def listed(
    db: Db, space: str | None, status: str | None, limit: int, after: int | None = None
) -> tuple[list[Outgoing], int | None]:
    """Returns a page of deliveries, newest first, and the cursor for the rest."""
    rows, rest = await page(db, _LISTED, limit, after, status=status, space=space)
    return [_outgoing(row) for row in rows], rest


async def retry(db: Db, space: str | None, ids: Sequence[str], now: float) -> list[Outgoing]:
    """Makes the deliveries due now, with a whole new retry period. If one cannot be retried, none is."""
    queues: list[outbox.Queue] = []
    query = """UPDATE deliveries SET status = 'pending', failures = 0, tried_seconds = 0, queued_at = $now,
               due_at = $now WHERE id = $id AND status <> 'sending' AND status <> 'sent' RETURNING target, session"""
    for delivery in ids:
        await _refuse_if_sent(db, space, delivery, "retry")
        queues += [outbox.Queue(target, session) for target, session in await db.run(query, id=delivery, now=now)]
    # A queue is sent in order, so a retried delivery would otherwise wait out the backoff of one ahead of it.
    query = f"""UPDATE deliveries SET failures = 0, due_at = $now
                WHERE target = $queue.target AND session = $queue.session AND {outbox.UNSENT} AND failures > 0"""
    for queue in dict.fromkeys(queues):
        await db.run(query, queue=queue, now=now)
        db.notify(outbox.DeliveryDue(queue))
    return [await one(db, space, delivery) for delivery in ids]


async def retry_all(db: Db, space: str | None, target: str | None, now: float) -> list[Outgoing]:
    """Retries every dead or pending delivery, oldest first. Discarded deliveries stay discarded."""
    query = """SELECT id, target FROM deliveries
               WHERE (status = 'dead' OR status = 'pending') AND space = coalesce($space, space) ORDER BY n"""
    rows = await db.run(query, space=space)
    ids = [delivery for delivery, its in rows if target in (None, its, its.partition(":")[0])]
    if target is not None and rows and not ids:
        others = one_line(", ".join(dict.fromkeys(its for _, its in rows)))
        raise NotFoundError(f"No delivery to {one_line(target, 80)} is dead or pending. These have some: {others}.")
    return await retry(db, space, ids, now)


async def discard(db: Db, space: str | None, ids: Sequence[str]) -> list[Outgoing]:
    """Gives the deliveries up, so that those behind them go out. A send that is under way may still arrive."""
    query = """UPDATE deliveries SET status = 'discarded', in_doubt = (in_doubt OR status = 'sending')
               WHERE id = $id AND status <> 'sent' RETURNING target, session"""
    for delivery in ids:
        await _refuse_if_sent(db, space, delivery, "discard")
        for target, session in await db.run(query, id=delivery):
            db.notify(outbox.DeliveryDue(outbox.Queue(target, session)))
    return [await one(db, space, delivery) for delivery in ids]


async def _refuse_if_sent(db: Db, space: str | None, delivery: str, action: str) -> None:
    if (await one(db, space, delivery)).status == "sent":
        raise ConflictError(f"Delivery {delivery} has been sent, so there is nothing to {action}.")


def _outgoing(row: Row) -> Outgoing:
    next_try_at = instant(row.due_at) if row.status == "pending" else None
    session = row.session and shown_session(row.session)
    return row.into(Outgoing, session=session, created_at=instant(row.created_at), next_try_at=next_try_at)
