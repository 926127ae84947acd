"""A gateway reads the roles when it starts. A deleted admin's name must not keep its rights until the next start."""

import asyncio
import contextlib

from turnkeeper.core.errors import StoreError
from turnkeeper.runtime.engine import Engine
from turnkeeper.store import api_keys, deleted_users


async def demote_deleted_admins(engine: Engine, seen: int) -> None:
    """`seen` is the count of deletions at the start. A deletion waits out a lease, which gives this time to act."""
    store, users = engine.store, engine.home.users
    while True:
        await asyncio.sleep(api_keys.LEASE_SECONDS / 3)
        with contextlib.suppress(StoreError):  # /health reports the outage.
            if (count := await store.read(deleted_users.count)) > seen:
                for admin in users.admins:
                    if await store.read(deleted_users.is_deleted_since, admin, seen):
                        users.forget(admin)
                        engine.builder.forget_agents()
                seen = count
