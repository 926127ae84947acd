"""Keeping file I/O out of a transaction, where a slow disk would hold up every other writer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar, TypeVarTuple

from turnkeeper.store.protocol import P, T, Transaction, Transactions

Arguments = TypeVarTuple("Arguments")
V = TypeVar("V")


class _NotFetchedError(Exception):
    """Its `args` are the arguments for which there is no result yet."""


class Prefetched(Generic[*Arguments, V]):
    """Wraps a function that uses files, for one write.

    A call with new arguments rolls the transaction back. `write` then runs the function, and the transaction again.
    """

    def __init__(self, function: Callable[[*Arguments], V]) -> None:
        self._function, self._results = function, dict[str, V]()  # by the arguments' repr, as some are unhashable

    def __call__(self, *arguments: *Arguments) -> V:
        if repr(arguments) not in self._results:
            raise _NotFetchedError(*arguments)
        return self._results[repr(arguments)]

    def fetch(self, *arguments: *Arguments) -> None:
        """Run the function ahead of the write. A batch should, or it would start again for each of its items."""
        if repr(arguments) not in self._results:
            self._results[repr(arguments)] = self._function(*arguments)

    def write(self, store: Transactions, work: Transaction[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        """As with the store's own `write`, cancelling does not withdraw it."""

        async def until_fetched() -> T:
            while True:
                try:
                    return await store.write(work, *args, **kwargs)
                except _NotFetchedError as missing:
                    arguments = missing.args
                self.fetch(*arguments)

        return asyncio.shield(until_fetched())
