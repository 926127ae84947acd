"""Getting a transaction past damage that it can do without."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Concatenate, TypeVar

from turnkeeper.core.errors import DamageError
from turnkeeper.store.protocol import Db, P, T

S = TypeVar("S", bound=Hashable)
Step = Callable[Concatenate[Db, S, P], Awaitable[T]]


async def unless_damaged(
    db: Db, step: Step[S, P, T], subject: S, /, *args: P.args, **kwargs: P.kwargs
) -> T | DamageError:
    """Run a step on a subject, such as a turn. If it meets damage, it has no effect and the damage is returned.

    Neither database lets a transaction write on after corruption. So the store runs the whole transaction again, first
    to find the step that is to blame, and then without it.
    """
    if (detour := db.detour) is None:
        return await step(db, subject, *args, **kwargs)
    if damage := detour.skipped.get((step, subject)):
        return damage
    try:
        value = await step(db, subject, *args, **kwargs)
        await db.run("SAVEPOINT flush")  # SQLite's search index holds its writes back until the next savepoint
        await db.run("RELEASE flush")
    except Exception as error:
        if not detour.has_found_a_step and (damage := db.condition.damage_in(error)):  # The innermost step is blamed.
            detour.skipped[step, subject], detour.has_found_a_step = damage, True
        raise
    return value
