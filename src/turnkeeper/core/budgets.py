"""Budgets by day and by month, what a reply is charged to them, and how they are described to people."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from turnkeeper.core.entries import Accepted, Entry, Interrupted, RemoteEnded, Replied
from turnkeeper.core.replies import Usage

Holder = Literal["home", "user", "job"]
Span = Literal["day", "month"]
WARNING_SHARE = 0.8
_DIGITS = 9  # Sums of floats are rounded to this many, so that eight dimes reach 80% of a dollar.
_WHOSE = {"home": "the home's", "user": "your", "job": "the job's"}
_HOW_OFTEN = {"day": "daily", "month": "monthly"}


class Budget(Struct, frozen=True):
    holder: Holder
    name: str  # the user's name or the job's id; empty for the home
    span: Span
    limit: float  # in dollars
    zone: str  # where its days begin


class Period(Struct, frozen=True):
    """One calendar day or month in a time zone."""

    name: str  # 2026-01-31 or 2026-01
    starts: float
    ends: float
    next_day: str  # the date on which the next period starts


class Balance(Struct, frozen=True):
    """A budget, and what has been spent in its present period."""

    budget: Budget
    period: Period
    spent: float

    def has_reached(self, share: float) -> bool:
        return round(self.spent - share * self.budget.limit, _DIGITS) >= 0


class Charge(Struct, frozen=True):
    """What one reply used."""

    at: float
    usage: Usage
    dollars: float  # an estimate or zero, if `usage` has no cost


def charges(entries: Iterable[Entry]) -> list[Charge]:
    """A child turn's result is no charge, since the child's own replies were."""
    found = []
    for entry in entries:
        if type(entry) is Replied:
            found.append(Charge(entry.at, entry.reply.usage, entry.reply.charge or 0))
        elif type(entry) is Interrupted:
            found.append(Charge(entry.at, Usage(), entry.estimated_usd))
        elif type(entry) is RemoteEnded and (usage := entry.remote_result.usage) != Usage():
            found.append(Charge(entry.at, usage, usage.cost_usd or 0))
    return found


def used_up(balances: Sequence[Balance]) -> Balance | None:
    """Return the used-up budget that starts again last, since no model is called until then."""
    return max((one for one in balances if one.has_reached(1)), key=lambda one: one.period.ends, default=None)


def is_private(accepted: Accepted) -> bool:
    """Whether only the turn's user reads its ending. A target other than the sender's own chat may be anybody's."""
    return not accepted.options.group and len(accepted.deliver) <= accepted.has_sender


def may_show_amounts(budget: Budget, accepted: Accepted, *, is_admin: bool) -> bool:
    if budget.holder == "job":
        return not accepted.options.group
    return is_private(accepted) and (is_admin or budget.holder == "user")


def stop_notice(balance: Balance, *, with_amounts: bool) -> str:
    stopped = f"Stopped, because {_named(balance.budget, with_amounts)} is used up."
    return f"{stopped} {_renewal(balance)}" if balance.budget.limit else f"{stopped} It allows no spending."


def warning(balance: Balance, *, with_amounts: bool) -> str:
    name = _named(balance.budget, with_amounts)
    state = "used up" if balance.has_reached(1) else f"at least {WARNING_SHARE:.0%} used"
    spent = f", with {dollars(balance.spent)} spent" if with_amounts else ""
    return f"{name[0].upper()}{name[1:]} is {state}{spent}. {_renewal(balance)}"


def statement(balance: Balance) -> str:
    return f"{dollars(balance.spent)} of {_named(balance.budget, True)} is spent. {_renewal(balance)}"


def log_line(balance: Balance) -> str:
    budget, whose = balance.budget, f"{balance.budget.holder} {balance.budget.name}".strip()
    amounts = f"{dollars(balance.spent)} of {dollars(budget.limit)} is spent in {balance.period.name}"
    return f"The {_HOW_OFTEN[budget.span]} budget of the {whose} has reached {WARNING_SHARE:.0%}: {amounts}."


def dollars(amount: float) -> str:
    """Whole dollars have no decimals, and other amounts have two, or as many more as they need up to six."""
    whole, _, fraction = f"{amount:,.{2 if amount >= 1 else 6}f}".rstrip("0").partition(".")
    return f"${whole}.{fraction:0<2}" if fraction else f"${whole}"


def _named(budget: Budget, with_amounts: bool) -> str:
    if with_amounts:
        return f"{_WHOSE[budget.holder]} budget of {dollars(budget.limit)} a {budget.span}"
    return f"{_WHOSE[budget.holder]} {_HOW_OFTEN[budget.span]} budget"


def _renewal(balance: Balance) -> str:
    return f"It starts again when {balance.period.next_day} begins in {balance.budget.zone}."
