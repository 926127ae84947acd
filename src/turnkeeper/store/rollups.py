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
    period: int  # its first hour, counted from the epoch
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
    """A turn ends even if the totals are damaged."""
    await unless_damaged(db, _add, origin, turn, ending)


async def _add(db: Db, origin: str, turn: State, ending: Ended) -> None:
    query = """
        INSERT INTO tallies (hour, stripe, origin, reason, bucket,
                             turns, seconds, model_calls, input_tokens, output_tokens, spent)
        VALUES ($hour, $db.stripe, $origin, $reason.value, $bucket,
                1, $seconds, $turn.model_calls, $turn.usage.input_tokens, $turn.usage.output_tokens, $turn.known_cost)
        ON CONFLICT (hour, stripe, origin, reason, bucket) DO UPDATE SET
            turns = tallies.turns + 1, seconds = tallies.seconds + $seconds, spent = tallies.spent + $turn.known_cost,
            model_calls = tallies.model_calls + $turn.model_calls,
            input_tokens = tallies.input_tokens + $turn.usage.input_tokens,
            output_tokens = tallies.output_tokens + $turn.usage.output_tokens"""
    hour, seconds = int(ending.at // 3600), max(ending.at - turn.accepted.at, 0)
    bucket = bisect_left(BUCKETS, seconds)
    await db.run(query, hour=hour, origin=origin, reason=ending.reason, bucket=bucket, seconds=seconds, turn=turn)


async def since(db: Db, first_hour: int, hours_a_period: int) -> list[Rollup]:
    # Without the casts, PostgreSQL would return these sums as decimals.
    query = """SELECT hour - (hour - $first_hour) % $hours AS period, origin, reason, bucket,
                   CAST(sum(turns) AS BIGINT) AS turns, CAST(sum(model_calls) AS BIGINT) AS model_calls,
                   CAST(sum(input_tokens) AS BIGINT) AS input_tokens, sum(seconds) AS seconds,
                   CAST(sum(output_tokens) AS BIGINT) AS output_tokens, sum(spent) AS spent
               FROM tallies WHERE hour >= $first_hour GROUP BY 1, 2, 3, 4"""
    rows = await db.run(query, first_hour=first_hour, hours=hours_a_period)
    return [row.into(Rollup, reason=Reason(row.reason)) for row in rows]


async def open_turns(db: Db) -> dict[str, int]:
    """Counts the open turns of each status."""
    rows = await db.run("SELECT status, count(*) FROM turns WHERE ended_at IS NULL GROUP BY status")
    return {"queued": 0, "running": 0, "waiting": 0} | dict(rows)
