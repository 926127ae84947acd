"""Ends a turn that hits corruption in the store, and records as much as can still be written."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Concatenate

from turnkeeper.core.errors import DamageError
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.runtime.shared import SharedState
from turnkeeper.store import salvage
from turnkeeper.store.protocol import Db, P, Store, T


async def despite_indexes(store: Store, attempt: Callable[[], Awaitable[T]]) -> T:
    """Run an operation that all turns need. After damage, rebuild the indexes (once per process) and retry."""
    try:
        return await attempt()
    except DamageError:
        if not store.condition.has_rebuilt_indexes:
            with contextlib.suppress(DamageError):  # the table itself is damaged
                await store.write(salvage.rebuild_indexes)
            store.condition.has_rebuilt_indexes = True
    return await attempt()


async def end_next(shared: SharedState, session: str, damage: DamageError, give_up: Callable[[], bool]) -> None:
    """End the turn that could not be claimed or run. If even that fails, its waiters get the error."""
    store, now = shared.store, shared.clock.now
    try:
        await retry_on_outage(
            lambda: despite_indexes(store, lambda: store.write(salvage.end_next, session, damage, now())), give_up
        )
    except DamageError as error:
        if turn := await store.read(salvage.next_turn, session):
            store.condition.unendable[turn] = error
            await store.write(salvage.wake_waiters, turn, session)
        raise


async def or_end(
    shared: SharedState,
    request: Callable[Concatenate[Db, str, P], Awaitable[None]],
    turn: str,
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> None:
    """Write a stop or a decision. If damage prevents that, end the turn unless it is running, or it stays open."""
    store, now = shared.store, shared.clock.now()
    try:
        await store.write(request, turn, *args, **kwargs)
    except DamageError as error:
        damage = error
        if not await despite_indexes(store, lambda: store.write(salvage.end_unless_running, turn, damage, now)):
            raise
