"""Keeping file I/O out of a transaction, where a slow disk would hold up every other writer."""

from collections.abc import Callable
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

    async def write(self, store: Transactions, work: Transaction[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        while True:
            try:
                return await store.write(work, *args, **kwargs)
            except _NotFetchedError as missing:
                arguments = missing.args
            self._results[repr(arguments)] = self._function(*arguments)
