"""What this node's model calls in flight are expected to cost, so that parallel turns do not spend the same money."""

import asyncio
from collections.abc import Sequence

from turnkeeper.core.budgets import Balance, Budget

_Key = tuple[str, str, str]


class Reservations:
    def __init__(self) -> None:
        self._held: dict[_Key, dict[str, float]] = {}  # dollars by turn, for each budget
        self._freed: dict[_Key, asyncio.Event] = {}

    def take(self, turn: str, balances: Sequence[Balance], dollars: float) -> asyncio.Event | None:
        """Reserve the amount, unless other calls may use up a budget. Then return an event for when one has ended."""
        for balance in balances:
            held = self._held.get(key := _key(balance.budget))
            if held and balance.spent + sum(held.values()) >= balance.budget.limit:
                return self._freed.setdefault(key, asyncio.Event())
        for balance in balances if dollars else ():
            self._held.setdefault(_key(balance.budget), {})[turn] = dollars
        return None

    def free(self, turn: str, budgets: Sequence[Budget]) -> None:
        for key in map(_key, budgets):
            if self._held.get(key, {}).pop(turn, None) is not None:
                if not self._held[key]:
                    del self._held[key]
                if freed := self._freed.pop(key, None):
                    freed.set()


def _key(budget: Budget) -> _Key:
    return budget.holder, budget.name, budget.span
