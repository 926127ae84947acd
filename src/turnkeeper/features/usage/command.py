"""`turnkeeper usage`."""

from datetime import date, datetime
from typing import Annotated

import typer

from turnkeeper.commandline import flags, output
from turnkeeper.commandline.opening import open_service
from turnkeeper.config import zones
from turnkeeper.core.budgets import dollars
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import count, one_line
from turnkeeper.features.usage.report import DEFAULT_DAYS, GROUPINGS, BudgetState, Spend, SpendOf, UsageReport, report

_FIGURES = ("CALLS", "TOKENS IN", "TOKENS OUT", "CACHE HITS", "COST")
_NAMELESS = {"user": "(deleted users)", "model": "(unknown)"}
_UNPRICED = "*"


async def command(
    by: Annotated[
        list[str] | None, typer.Option(metavar="|".join(GROUPINGS), help="Show only this table. Repeatable.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help=f"The first day. Default: {DEFAULT_DAYS} days in all.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The last day. Default: today.")] = None,
    user: Annotated[str | None, typer.Option("--user", metavar="NAME", help="Show only this user's.")] = None,
    as_json: flags.Json = False,
) -> None:
    first, last = _date("--since", since), _date("--until", until)
    async with open_service(user=user) as service:
        usage = await report(service, by or (), first, last)
    output.say_either(usage, "\n\n".join(filter(None, _paragraphs(usage))), as_json)


def _date(flag: str, text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise InvalidInputError(f"Write {flag} as a date, such as 2027-03-01.") from None


def _paragraphs(usage: UsageReport) -> list[str]:
    period, total = f"{usage.since} to {usage.until}, in {usage.timezone}", usage.total
    budgets = [("BUDGET", "PER", "LIMIT", "SPENT", "STATE", "STARTS AGAIN"), *map(_budget, usage.budgets)]
    budgets_table = output.table(budgets) if usage.budgets else ""
    if not total.calls:
        return [f"No model replied from {period}.", budgets_table]
    tables = zip(GROUPINGS, (usage.by_user, usage.by_job, usage.by_model, usage.by_day), strict=True)
    rows: list[tuple[str, ...]] = [("", *_FIGURES), ("total", *_figures(total))]
    for grouping, found in tables:
        if found:
            rows += [("",) * len(rows[0]), (grouping.upper(), *_FIGURES)]
            rows += [(_label(grouping, one), *_figures(one)) for one in found]
    unpriced = (
        f"{_UNPRICED} {count(total.unpriced_calls, 'call')} had no price or no whole reply, so the cost may be higher."
    )
    return [f"From {period}", output.table(rows), unpriced if total.unpriced_calls else "", budgets_table]


def _label(grouping: str, row: SpendOf) -> str:
    return f"{row.name} {one_line(row.title, 30)}" if row.title else row.name or _NAMELESS[grouping]


def _figures(spend: Spend) -> tuple[str, ...]:
    hits = f"{spend.cache_read_tokens:,} ({spend.cache_hit_share:.0%})"
    cost = f"${spend.cost_usd:,.4f}{_UNPRICED if spend.unpriced_calls else ''}"
    return f"{spend.calls:,}", f"{spend.input_tokens:,}", f"{spend.output_tokens:,}", hits, cost


def _budget(one: BudgetState) -> tuple[str, ...]:
    share = f" ({one.spent_usd / one.limit_usd:.0%})" if one.limit_usd else ""
    day = zones.date_at(one.timezone, datetime.fromisoformat(one.resets_at).timestamp())
    whose, state = f"{one.holder} {one.name or ''}".strip(), one.state.replace("_", " ")
    return whose, one.period, dollars(one.limit_usd), dollars(one.spent_usd) + share, state, f"{day} ({one.timezone})"
