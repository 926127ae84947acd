"""Retries while the store is down or full, so that finished work is not lost. Corruption is not retried."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from turnkeeper.core.backoff import backoff
from turnkeeper.core.errors import BlobGoneError, DamageError, StoreError

log = logging.getLogger(__name__)
T = TypeVar("T")


async def retry_on_outage(attempt: Callable[[], Awaitable[T]], give_up: Callable[[], bool] = lambda: False) -> T:
    failures = 0
    while True:
        try:
            return await attempt()
        except StoreError as error:
            if isinstance(error, DamageError | BlobGoneError) or give_up():
                raise
            if not failures:
                log.warning("%s The work is held until it can be stored.", error)
        failures += 1
        await asyncio.sleep(backoff(failures, first=0.05, longest=1))
