"""What this node's model calls are expected to cost until they are charged, so that no money is spent twice."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any
from weakref import WeakValueDictionary

from turnkeeper.core.budgets import Balance, Budget


class _Account:
    """The reservations against one budget."""

    def __init__(self) -> None:
        self.held: dict[Reservation, float] = {}
        self.ever_freed = 0.0  # dollars
        self.freed = asyncio.Event()


class Reservation:
    """One turn's hold on its budgets, from before a model call until the call's charge is committed."""

    __slots__ = ("_accounts", "_freed_before")

    def __init__(self, accounts: Sequence[_Account]) -> None:
        self._accounts = accounts
        self._freed_before: list[float] = []

    def begin_reading(self) -> None:
        """Call this before reading the balances. The read may miss any charge that is committed from now on."""
        self._freed_before = [account.ever_freed for account in self._accounts]

    def take(self, balances: Sequence[Balance], dollars: float) -> Coroutine[Any, Any, object] | None:
        """Reserve the amount, unless other calls may use up a budget. Then return what to await before reading anew."""
        for account, balance, before in zip(self._accounts, balances, self._freed_before, strict=True):
            missed = account.ever_freed - before
            if (unknown := sum(account.held.values()) + missed) and balance.spent + unknown >= balance.budget.limit:
                return asyncio.sleep(0) if missed else account.freed.wait()
        for account in self._accounts if dollars else ():
            account.held[self] = dollars
        return None

    def free(self) -> None:
        for account in self._accounts:
            if dollars := account.held.pop(self, 0):
                account.ever_freed += dollars
                account.freed.set()
                account.freed = asyncio.Event()


class Reservations:
    def __init__(self) -> None:
        self._accounts = WeakValueDictionary[tuple[str, str, str], _Account]()

    def against(self, budgets: Sequence[Budget]) -> Reservation:
        keys = ((budget.holder, budget.name, budget.span) for budget in budgets)
        return Reservation([self._accounts.setdefault(key, _Account()) for key in keys])
