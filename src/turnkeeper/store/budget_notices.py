"""What is said of a budget only once in each of its periods: the warning at 80%, and that a job has been stopped.

A row records that it was said, in the same transaction as the ending or the note that says it.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.config.targets import is_conversation
from turnkeeper.core import budgets
from turnkeeper.core.actions import End
from turnkeeper.core.budgets import Balance, Budget
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Entry
from turnkeeper.core.errors import DamageError
from turnkeeper.core.state import State
from turnkeeper.store import ledger, outbox, settling, spaces
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.fence import Position
from turnkeeper.store.protocol import Db

_KEPT_SECONDS = 62 * 86_400  # well past the end of any period
_UNREAD = (Reason.SUPERSEDED, Reason.CLIENT_DISCONNECTED)  # nobody may ever see the notice of such an ending


class Watch(Struct, frozen=True):
    """The budgets that a turn counts for, and who can be warned of them."""

    budgets: tuple[Budget, ...]
    admins: tuple[str, ...]
    is_attended: bool  # a person waits for its ending


class _Key(Struct, frozen=True):
    person: str
    name: str


class _Ending(Struct, frozen=True):
    position: Position
    turn: State
    end: End
    watch: Watch
    now: float


async def settle(
    db: Db, position: Position, unsaved: Sequence[Entry], turn: State, end: End, watch: Watch | None, now: float
) -> tuple[list[Entry], list[Balance]]:
    """End a turn, with the warnings that are due. Also returns the budgets that are first found at 80%, for the log."""
    if watch is None:
        return await settling.settle(db, position, unsaved, turn, end, now), []
    await db.lock(position.session)
    found = await unless_damaged(db, _warn, position.n, _Ending(position, turn, end, watch, now), unsaved)
    warnings, crossed = ([], []) if isinstance(found, DamageError) else found
    return await settling.settle(db, position, unsaved, turn, replace(end, warnings=tuple(warnings)), now), crossed


async def holds_back(db: Db, job: str, limits: tuple[Budget, ...], now: float) -> bool:
    """Whether one of a job's budgets is used up, and a run of the job has already ended with that notice."""
    found = await unless_damaged(db, _holds_back, job, limits, now) if limits else False
    return found is True


async def forget(db: Db, user: str) -> None:
    await db.run("DELETE FROM budget_notices WHERE person = $user", user=user)


async def transfer(db: Db, old: str, new: str) -> None:
    query = """INSERT INTO budget_notices (person, name, said_at)
               SELECT $new, name, said_at FROM budget_notices WHERE person = $old ON CONFLICT DO NOTHING"""
    await db.run(query, old=old, new=new)
    await forget(db, old)


async def _holds_back(db: Db, job: str, limits: tuple[Budget, ...], now: float) -> bool:
    balance = budgets.used_up(await ledger.balances(db, limits, now))
    query = "SELECT 1 FROM budget_notices WHERE person = $key.person AND name = $key.name"
    return balance is not None and bool(await db.run(query, key=_key(f"stopped {job}", balance)))


async def _warn(db: Db, _: int, ending: _Ending, unsaved: Sequence[Entry]) -> tuple[list[str], list[Balance]]:
    options, stopped_by = ending.turn.accepted.options, ending.end.used_up
    if stopped_by and options.job and not options.level:
        await _is_first(db, f"stopped {options.job.id}", stopped_by, ending.now)
    warnings, crossed = [], []
    for balance in await ledger.balances(db, ending.watch.budgets, ending.now, budgets.charges(unsaved)):
        if balance.spent and balance.has_reached(budgets.WARNING_SHARE):
            if await _is_first(db, "logged", balance, ending.now):
                crossed.append(balance)
            warning = await (_warn_admins if balance.budget.holder == "home" else _warn_user)(db, balance, ending)
            is_in_the_notice = stopped_by and stopped_by.budget == balance.budget
            warnings += [warning] if warning and not is_in_the_notice else []
    return warnings, crossed


async def _warn_admins(db: Db, balance: Balance, ending: _Ending) -> str | None:
    """Sends the home's warning to the admins' chats. If nobody can be reached, it waits for an admin's own turn."""
    accepted, admins = ending.turn.accepted, ending.watch.admins
    user, is_read = accepted.options.user, ending.watch.is_attended and ending.end.reason not in _UNREAD
    reader = user if is_read and user in admins and budgets.is_private(accepted) else None
    chats = await spaces.chats_of(db, (admin for admin in admins if admin != reader))
    if not ((reader or chats) and await _is_first(db, "warned", balance, ending.now)):
        return None
    warning = budgets.warning(balance, with_amounts=True)
    await outbox.add_note(db, chats, warning, ending.now)
    return warning if reader else None


async def _warn_user(db: Db, balance: Balance, ending: _Ending) -> str | None:
    """Returns the warning for the turn's notice. If nobody would see it, it waits for the parent or the next turn."""
    accepted, reason = ending.turn.accepted, ending.end.reason
    user, is_jobs = accepted.options.user, balance.budget.holder == "job"
    if ending.position.origin == "delegate" or reason in _UNREAD:
        return None
    is_read = ending.watch.is_attended or any(map(is_conversation, accepted.deliver))
    chats = [] if is_read else await spaces.chats_of(db, [user])
    if not ((is_read or chats or accepted.deliver or is_jobs) and await _is_first(db, "warned", balance, ending.now)):
        return None
    with_amounts = budgets.may_show_amounts(balance.budget, accepted, is_admin=False)
    warning = budgets.warning(balance, with_amounts=with_amounts)
    note = f"{accepted.title}: {warning}" if accepted.title else warning
    targets = [*chats, *(accepted.deliver if reason is Reason.SILENT else ())]  # A silent ending is not delivered.
    await outbox.add_note(db, targets, note, ending.now, session=ending.position.session)
    return warning


async def _is_first(db: Db, what: str, balance: Balance, now: float) -> bool:
    query = """INSERT INTO budget_notices (person, name, said_at) VALUES ($key.person, $key.name, $now)
               ON CONFLICT (person, name) DO NOTHING"""
    if is_first := bool(await db.count_changed(query, key=(key := _key(what, balance)), now=now)):
        query = "DELETE FROM budget_notices WHERE person = $key.person AND said_at < $long_ago"
        await db.run(query, key=key, long_ago=now - _KEPT_SECONDS)
    return is_first


def _key(what: str, balance: Balance) -> _Key:
    """A budget whose amount has changed is a new budget, with a warning of its own."""
    budget = balance.budget
    name = f"{what} {balance.period.name} {float(budget.limit)} {budget.holder}"
    return _Key(budget.name, name) if budget.holder == "user" else _Key("", f"{name} {budget.name}")
