"""Riding out a store that is down or full: finished work is held, and offered again. Damage is not waited out."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from turnkeeper.core.errors import DamageError, StoreError

log = logging.getLogger(__name__)
T = TypeVar("T")


async def retry_on_outage(attempt: Callable[[], Awaitable[T]], give_up: Callable[[], bool] = lambda: False) -> T:
    pause = first_pause = 0.05
    while True:
        try:
            return await attempt()
        except StoreError as error:
            if isinstance(error, DamageError) or give_up():
                raise
            if pause == first_pause:
                log.warning("%s The work is held until it can be stored.", error)
        await asyncio.sleep(pause)
        pause = min(pause * 2, 1)
