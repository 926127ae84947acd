"""A time limit on one call."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from turnkeeper.tools.protocol import OutcomeUnknownError

T = TypeVar("T")


async def within(seconds: float, work: Awaitable[T]) -> T:
    """Await `work` with a time limit. A timeout is an unknown outcome, because a thread cannot be stopped."""
    try:
        async with asyncio.timeout(seconds) as limit:
            return await work
    except TimeoutError:
        if not limit.expired():  # the work raised its own TimeoutError
            raise
        raise OutcomeUnknownError(f"Timed out after {seconds:g} seconds.") from None
