"""What has been spent, by the quarter of an hour, so that a day in any time zone is a range of rows.

A reply is charged in the transaction that stores it. Its rows outlast its turn, so deleting turns refills no budget.
Costs are also added up by the day of UTC, so that a monthly budget reads quarters only at its two ends.
"""

from collections.abc import Sequence
from typing import Literal

from turnkeeper.config import zones
from turnkeeper.core.budgets import Balance, Budget, Charge, Period
from turnkeeper.core.state import State
from turnkeeper.store.protocol import Db

_QUARTER = 900  # seconds
_DAY = 96  # quarters
_AT_ONCE = 100
# No user has either name.
_HOME = ""  # these rows hold everybody's spending once more, so that the home's totals read few rows
_ERASED = "#"  # these rows hold what deleted users spent
_SUMMED = (
    "calls",
    "unpriced_calls",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "spent",
)
_INSERT = f"INSERT INTO spending (person, length, quarter, job, model, stripe, {', '.join(_SUMMED)})"
_OR_ADD = "ON CONFLICT (person, length, quarter, job, model, stripe) DO UPDATE SET " + ", ".join(
    f"{column} = spending.{column} + excluded.{column}" for column in _SUMMED
)
_FIGURES = """$model, $db.stripe, 1, $unpriced, $usage.input_tokens, $usage.output_tokens, $usage.cache_read_tokens,
              $usage.cache_write_tokens, $dollars"""
_COST_ALONE = "'', '', $db.stripe, 0, 0, 0, 0, 0, 0, $dollars"
_CHARGE = f"""{_INSERT} VALUES ($user, 1, $quarter, $job, {_FIGURES}), ('{_HOME}', 1, $quarter, '', {_FIGURES})"""
_BY_DAY = f"($user, {_DAY}, $day, {_COST_ALONE}), ('{_HOME}', {_DAY}, $day, {_COST_ALONE})"
_FREE_CHARGE, _PAID_CHARGE = f"{_CHARGE} {_OR_ADD}", f"{_CHARGE}, {_BY_DAY} {_OR_ADD}"
# Without the casts, PostgreSQL would return the counts as decimals.
_SUMS = ", ".join(f"CAST(sum({column}) AS BIGINT)" for column in _SUMMED[:-1]) + ", sum(spent)"
_WITHIN = "length = 1 AND quarter >= $first AND quarter < $past"
_SPENT_ON_JOB = f"SELECT sum(spent) FROM spending WHERE job = $name AND job <> '' AND {_WITHIN}"
_SPENT_BY_PERSON = f"""SELECT sum(spent) FROM (
    SELECT spent FROM spending WHERE person = $name AND length = 1 AND quarter >= $first AND quarter < $days_from
    UNION ALL SELECT spent FROM spending
        WHERE person = $name AND length = {_DAY} AND quarter >= $days_from AND quarter < $days_to
    UNION ALL SELECT spent FROM spending WHERE person = $name AND length = 1 AND quarter >= $days_to AND quarter < $past
) parts"""


Sums = Sequence[float]  # in the order of `_SUMMED`


async def add(db: Db, charge: Charge, turn: State) -> None:
    options, usage, quarter = turn.accepted.options, charge.usage, _quarter(charge.at)
    await db.run(
        _PAID_CHARGE if charge.dollars else _FREE_CHARGE,
        user=options.user,
        quarter=quarter,
        day=quarter - quarter % _DAY,
        job=options.job.id if options.job else "",
        model=turn.model,
        unpriced=int(usage.cost_usd is None),
        usage=usage,
        dollars=float(charge.dollars),
    )


async def balances(
    db: Db, budgets: tuple[Budget, ...], now: float, unsaved: Sequence[Charge] = (), lost: Sequence[int] = ()
) -> list[Balance]:
    """`unsaved` has the asking turn's charges that are not committed yet, and `lost` the turns that owe for a reply."""
    found = []
    for budget in budgets:
        period = zones.period_at(budget.zone, budget.span, now)
        spent = await _spent(db, budget, period, lost)
        spent += sum(one.dollars for one in unsaved if one.at >= period.starts)
        found.append(Balance(budget, period, spent))
    return found


async def balances_to_spend(db: Db, budgets: tuple[Budget, ...], now: float) -> list[Balance]:
    """Also counts the replies that a crash or a restart has cut off, whose turns have yet to be charged for them."""
    query = """SELECT n, owner, claim IS NULL OR claim = seq AS is_between_runners FROM turns
               WHERE awaited_usd > 0 AND ended_at IS NULL AND (owner <> $db.me OR claim IS NULL OR claim = seq)"""
    awaiting = await db.run(query)
    dead = [owner for owner in {turn.owner for turn in awaiting} if not await db.is_alive(owner)]
    return await balances(
        db, budgets, now, lost=[one.n for one in awaiting if one.is_between_runners or one.owner in dead]
    )


async def _spent(db: Db, budget: Budget, period: Period, lost: Sequence[int]) -> float:
    first, past = _quarter(period.starts), _quarter(period.ends)
    days_from = min(first + -first % _DAY, past)
    days_to = max(past - past % _DAY, days_from)
    query = _SPENT_ON_JOB if budget.holder == "job" else _SPENT_BY_PERSON
    if lost and budget.holder != "job":  # One statement sees a charge either before its move to the ledger, or after.
        owed = f"n {db.is_among} AND ended_at IS NULL AND started_at >= $period.starts AND $name IN (person, '{_HOME}')"
        query = f"SELECT coalesce(({query}), 0) + coalesce((SELECT sum(awaited_usd) FROM turns WHERE {owed}), 0)"
    span = {"first": first, "past": past, "days_from": days_from, "days_to": days_to}
    return await db.value(query, name=budget.name, period=period, numbers=str(list(lost)), **span) or 0.0


async def has_spent(db: Db, user: str) -> bool:
    return await next_spending(db, user, 0) is not None


async def next_spending(db: Db, user: str | None, since: float) -> float | None:
    """Returns the start of the first quarter of an hour with any spending, by the user or else by anybody."""
    query = "SELECT min(quarter) FROM spending WHERE person = $person AND length = 1 AND quarter >= $first"
    quarter = await db.value(query, person=user or _HOME, first=_quarter(since))
    return None if quarter is None else quarter * _QUARTER


async def sums_by(
    db: Db, column: Literal["person", "job", "model"], user: str | None, starts: float, ends: float
) -> dict[str, Sums]:
    """Returns what the user spent in that time, or else what the home did. The home's own rows name no job."""
    query = f"SELECT {column}, {_SUMS} FROM spending WHERE person = $person AND {_WITHIN} GROUP BY 1"
    rows = await db.run(query, person=user or _HOME, first=_quarter(starts), past=_quarter(ends))
    return {row[0]: row[1:] for row in rows}


async def sums_of_each(
    db: Db, column: Literal["person", "job"], after: str, starts: float, ends: float
) -> tuple[dict[str, Sums], str | None]:
    """Returns the sums of the next few users or jobs, and the name to go on after. It skips rows of other times."""
    is_named = f"spending.{column} <> ''"  # This lets the database use the jobs' partial index.
    query = f"""
        WITH RECURSIVE found (name, place) AS (
            SELECT min({column}), 1 FROM spending WHERE {column} > $after AND {is_named}
            UNION ALL SELECT (SELECT min({column}) FROM spending WHERE {column} > name AND {is_named}), place + 1
            FROM found WHERE name IS NOT NULL AND place < {_AT_ONCE})
        SELECT name, max(place), {_SUMS} FROM found LEFT JOIN spending ON {column} = name AND {is_named} AND {_WITHIN}
        GROUP BY name ORDER BY 2"""
    rows = await db.run(query, after=after, first=_quarter(starts), past=_quarter(ends))
    return {row[0]: row[2:] for row in rows if row[-1] is not None}, rows[-1][0]


async def transfer(db: Db, old: str, new: str) -> None:
    theirs = f"SELECT $new, length, quarter, job, model, 0, {_SUMS} FROM spending WHERE person = $old"
    await db.run(f"{_INSERT} {theirs} GROUP BY 2, 3, 4, 5 {_OR_ADD}", old=old, new=new)
    await db.run("DELETE FROM spending WHERE person = $old", old=old)


async def forget(db: Db, user: str) -> None:
    """Keeps what the user spent, under no name and no job."""
    theirs = f"SELECT '{_ERASED}', length, quarter, '', model, 0, {_SUMS} FROM spending WHERE person = $user"
    await db.run(f"{_INSERT} {theirs} GROUP BY 2, 3, 5 {_OR_ADD}", user=user)
    await db.run("DELETE FROM spending WHERE person = $user", user=user)


def _quarter(instant: float) -> int:
    return int(instant // _QUARTER)
