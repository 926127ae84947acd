"""Endings added up by the hour."""

from bisect import bisect_left

from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Ended
from turnkeeper.core.state import State
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.protocol import Db

# Seconds from acceptance to ending. Stored rows name a bucket by its place here, so this never changes.
BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 60, 120, 300, 900, 3600, float("inf"))


class Rollup(Struct, frozen=True):
    period: int  # the first hour of it, since the epoch
    origin: str
    reason: Reason
    bucket: int
    turns: int
    seconds: float
    model_calls: int
    input_tokens: int
    output_tokens: int
    spent: float


async def add(db: Db, origin: str, turn: State, ending: Ended) -> None:
    """A turn ends even if the totals are damaged. A daily cap then ends later turns, since it cannot be checked."""
    await unless_damaged(db, _add, origin, turn, ending)


async def _add(db: Db, origin: str, turn: State, ending: Ended) -> None:
    seconds = max(ending.at - turn.accepted.at, 0)
    await db.run(
        """INSERT INTO tallies (hour, stripe, origin, reason, bucket,
                                turns, seconds, model_calls, input_tokens, output_tokens, spent)
           VALUES ($1, $2, $3, $4, $5, 1, $6, $7, $8, $9, $10)
           ON CONFLICT (hour, stripe, origin, reason, bucket) DO UPDATE SET
               turns = tallies.turns + 1, seconds = tallies.seconds + $6, model_calls = tallies.model_calls + $7,
               input_tokens = tallies.input_tokens + $8, output_tokens = tallies.output_tokens + $9,
               spent = tallies.spent + $10""",
        *(int(ending.at // 3600), db.stripe, origin, ending.reason.value, bisect_left(BUCKETS, seconds), seconds),
        *(turn.model_calls, turn.usage.input_tokens, turn.usage.output_tokens, turn.known_cost),
    )


async def since(db: Db, first_hour: int, hours_a_period: int) -> list[Rollup]:
    rows = await db.run(
        """SELECT hour - (hour - $1) % $2, origin, reason, bucket,
                  sum(turns), sum(seconds), sum(model_calls), sum(input_tokens), sum(output_tokens), sum(spent)
           FROM tallies WHERE hour >= $1 GROUP BY 1, 2, 3, 4""",
        *(first_hour, hours_a_period),
    )
    return [
        Rollup(period, origin, Reason(reason), bucket, int(turns), seconds, int(calls), int(read), int(written), spent)
        for period, origin, reason, bucket, turns, seconds, calls, read, written, spent in rows
    ]


async def spent_today(db: Db, but_turn: int, now: float) -> float:
    """By the turns that have ended since midnight UTC, and by those that are open."""
    ((spent,),) = await db.run(
        """SELECT (SELECT coalesce(sum(spent), 0) FROM tallies WHERE hour >= $1)
                + (SELECT coalesce(sum(spent), 0) FROM turns WHERE ended_at IS NULL AND n <> $2)""",
        *(int(now // 86_400) * 24, but_turn),
    )
    return float(spent)


async def open_turns(db: Db) -> dict[str, int]:
    """How many there are of each status."""
    rows = await db.run("SELECT status, count(*) FROM turns WHERE ended_at IS NULL GROUP BY status")
    return {"queued": 0, "running": 0, "waiting": 0} | {row[0]: row[1] for row in rows}
