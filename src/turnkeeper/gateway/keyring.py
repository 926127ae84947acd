"""Finds the user of an API key in memory.

The keys in memory are trusted under a lease, which a read of the store renews. Revoking a key waits out one lease, so
once that has returned no node takes the key, even a node that is cut off from the store.
"""

import asyncio
import contextlib
import hmac
import time
from collections.abc import Callable, Iterator
from contextvars import Context

from turnkeeper.core.errors import StoreError
from turnkeeper.core.people import OWNER
from turnkeeper.store import api_keys
from turnkeeper.store.protocol import Store

_RENEWED_FOR = 300  # seconds after a user's key was last used


class Keyring:
    def __init__(self, store: Store, owners_key: str) -> None:
        self.owners_key, self._store = owners_key, store
        self._users: dict[str, str] = {}  # by the key's digest
        self._revocations = 0
        self._trusted_until = self._used_at = 0.0
        self._in_use: dict[Callable[[], None], str] = {}  # the digests of open requests, by what cuts each off
        self._renewing: asyncio.Task[None] | None = None

    def is_the_owners(self, key: str) -> bool:
        return hmac.compare_digest(key.encode(errors="replace"), self.owners_key.encode())

    async def user_of(self, key: str) -> str | None:
        if self.is_the_owners(key):
            return OWNER
        if not key.startswith(api_keys.PREFIX):
            return None
        digest, now = api_keys.digest_of(key), time.monotonic()
        user = (now < self._trusted_until and self._users.get(digest)) or (await self._read(digest)).get(digest)
        if user:
            self._used_at = now
            if self._renewing is None or self._renewing.done():
                self._renewing = asyncio.create_task(self._renew(), context=Context())
        return user

    @contextlib.contextmanager
    def in_use(self, key: str, cut_off: Callable[[], None]) -> Iterator[None]:
        """Call `cut_off` if the key is revoked meanwhile, since a stream can stay open for days."""
        if not self.is_the_owners(key):
            self._in_use[cut_off] = api_keys.digest_of(key)
        try:
            yield
        finally:
            self._in_use.pop(cut_off, None)

    async def close(self) -> None:
        if self._renewing and self._renewing.cancel():
            await asyncio.wait([self._renewing])

    async def _read(self, *digests: str) -> dict[str, str]:
        began = time.monotonic()
        revocations, users = await self._store.read(api_keys.holders, digests)
        if revocations > self._revocations:
            self._revocations, self._users = revocations, {}
        if revocations == self._revocations:  # Otherwise a later read has overtaken this one.
            self._users |= users
            self._trusted_until = max(self._trusted_until, began + api_keys.LEASE_SECONDS)
        return users

    async def _renew(self) -> None:
        while self._in_use or time.monotonic() < self._used_at + _RENEWED_FOR:
            await asyncio.sleep(api_keys.LEASE_SECONDS / 3)
            with contextlib.suppress(StoreError):  # The lease runs out, and requests then report the outage.
                await self._read()
                if unknown := set(self._in_use.values()) - self._users.keys():
                    revoked = unknown - (await self._read(*unknown)).keys()
                    for cut_off in [one for one, digest in self._in_use.items() if digest in revoked]:
                        cut_off()
