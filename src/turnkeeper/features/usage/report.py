"""Adds the ledger's lines up by user, job, model and day."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import Literal, get_args

from msgspec import Struct

from turnkeeper.config import zones
from turnkeeper.core.budgets import WARNING_SHARE, Balance, Holder, Span
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.people import user_of
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import instant
from turnkeeper.features.cron.jobs import Jobs
from turnkeeper.service.service import Service

Grouping = Literal["user", "job", "model", "day"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
DEFAULT_DAYS = 30
_EARLIEST, _LATEST = date(1970, 1, 1), date(9000, 1, 1)
_NOTHING: Sequence[float] = (0,) * 7
_Sums = dict[str, Sequence[float]]


class Spend(Struct, frozen=True):
    """`input_tokens` includes the cached ones. The cost of `unpriced_calls` is estimated, or missing."""

    calls: int
    unpriced_calls: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost_usd: float
    cache_hit_share: float


class SpendOf(Spend, frozen=True):
    """`name` is null for deleted users, and for an unknown model. `title` is a job's name, while the job exists."""

    name: str | None
    title: str | None


class BudgetState(Struct, frozen=True):
    holder: Holder
    name: str | None
    period: Span
    limit_usd: float
    spent_usd: float
    state: Literal["ok", "warning", "used_up"]
    timezone: str
    resets_at: str


class UsageReport(Struct, frozen=True):
    """A grouping that was not asked for is null. The budgets are as they stand now, whatever the dates."""

    since: date
    until: date
    timezone: str
    total: Spend
    by_user: list[SpendOf] | None
    by_job: list[SpendOf] | None
    by_model: list[SpendOf] | None
    by_day: list[SpendOf] | None
    budgets: list[BudgetState]


async def report(service: Service, by: Collection[str], since: date | None, until: date | None) -> UsageReport:
    """Both dates are included. They are days of the user's zone for one user, and otherwise of the home's."""
    engine, who = service.engine, service.principal
    for wrong in set(by) - set(GROUPINGS):
        raise InvalidInputError(f'Spending cannot be grouped by "{one_line(wrong, 40)}". Use {", ".join(GROUPINGS)}.')
    zone = engine.zone(who.user).name if who.is_scoped else engine.zone_name()
    since, until = _dates(since, until, zones.date_at(zone, engine.clock.now()))
    sums, jobs = await _sums(service, zone, since, until), await Jobs(service).accounts()
    titles = {account.id: name for name, account in jobs}
    users = {*engine.home.users.named, *filter(user_of, sums["user"])}
    balances = await service.balances((account for _, account in jobs), users)
    total = Spend(*_figures(_added(sums["day"].values())))
    by_user, by_job, by_model, by_day = (
        _rows(one, sums[one], titles) if one in by or not by else None for one in GROUPINGS
    )
    return UsageReport(since, until, zone, total, by_user, by_job, by_model, by_day, list(map(_state, balances)))


def _dates(since: date | None, until: date | None, today: date) -> tuple[date, date]:
    if min(since or today, until or today) < _EARLIEST:
        raise InvalidInputError(f"The earliest date is {_EARLIEST}.")
    until = until or today
    since = since or until - timedelta(days=DEFAULT_DAYS - 1)
    if since > until:
        raise InvalidInputError(
            f"The period would begin on {since}, after its end on {until}. Give an earlier `since`."
        )
    return since, until


async def _sums(service: Service, zone: str, since: date, until: date) -> dict[Grouping, _Sums]:
    starts, ends = zones.midnight(zone, since), zones.midnight(zone, min(until, _LATEST) + timedelta(days=1))
    days: _Sums = {}
    models: _Sums = {}
    async for day, by_model in service.spending_by_day(zone, starts, ends):
        days[day] = _added(by_model.values())
        models |= {model: _added([models.get(model, _NOTHING), sums]) for model, sums in by_model.items()}
    users, jobs = await service.spending_by("person", starts, ends), await service.spending_by("job", starts, ends)
    return {"user": users, "job": jobs, "model": models, "day": days}


def _added(rows: Iterable[Sequence[float]]) -> Sequence[float]:
    return [sum(column) for column in zip(_NOTHING, *rows, strict=True)]


def _rows(grouping: Grouping, sums: _Sums, titles: Mapping[str, str]) -> list[SpendOf]:
    """Days are in order, and the other groupings have the highest cost first."""
    rows = []
    for name, one in sorted(sums.items()):
        shown = user_of(name) if grouping == "user" else name or None
        rows.append(SpendOf(*_figures(one), shown, titles.get(name) if grouping == "job" else None))
    return rows if grouping == "day" else sorted(rows, key=lambda row: (-row.cost_usd, -row.input_tokens))


def _figures(sums: Sequence[float]) -> tuple[int, int, int, int, int, int, float, float]:
    calls, unpriced, tokens_in, tokens_out, cache_reads, cache_writes = map(int, sums[:-1])
    share = round(cache_reads / tokens_in, 4) if tokens_in else 0.0
    return calls, unpriced, tokens_in, tokens_out, cache_reads, cache_writes, round(float(sums[-1]), 9), share


def _state(balance: Balance) -> BudgetState:
    budget = balance.budget
    return BudgetState(
        holder=budget.holder,
        name=budget.name or None,
        period=budget.span,
        limit_usd=budget.limit,
        spent_usd=round(balance.spent, 9),
        state="used_up" if balance.has_reached(1) else "warning" if balance.has_reached(WARNING_SHARE) else "ok",
        timezone=budget.zone,
        resets_at=instant(balance.period.ends),
    )
