"""Users' API keys. Only a key's hash is stored, which is enough since the key is random."""

import hashlib
import secrets
from collections.abc import Iterable

from msgspec import Struct

from turnkeeper.core.errors import NotAllowedError, NotFoundError
from turnkeeper.core.text import one_line
from turnkeeper.core.turns import instant
from turnkeeper.store import restores
from turnkeeper.store.ids import new_id
from turnkeeper.store.pages import page
from turnkeeper.store.protocol import Db, Row

PREFIX = "tku_"
# A gateway trusts the keys in its memory for this long after it has last read the count of revocations.
LEASE_SECONDS = 1.0


class ApiKey(Struct, frozen=True):
    id: str
    user: str
    created_at: str


class NewKey(ApiKey, frozen=True):
    key: str  # shown only this once


def digest_of(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


async def create(db: Db, user: str, now: float) -> NewKey:
    made = NewKey(new_id("key", now), user, instant(now), PREFIX + secrets.token_hex(24))
    query = "INSERT INTO api_keys (id, digest, person, created_at) VALUES ($made.id, $digest, $made.user, $now)"
    await db.run(query, made=made, digest=digest_of(made.key), now=now)
    return made


async def listed(db: Db, user: str | None, limit: int, after: int | None) -> tuple[list[ApiKey], int | None]:
    rows, rest = await page(db, "SELECT n, id, person, created_at FROM api_keys", limit, after, person=user)
    return list(map(_shown, rows)), rest


async def revoke(db: Db, key_id: str, user: str | None) -> ApiKey:
    """With `user`, another's key is not found."""
    query = "DELETE FROM api_keys WHERE id = $id AND person = coalesce($user, person) RETURNING id, person, created_at"
    for row in await db.run(query, id=key_id, user=user):
        await _count_a_revocation(db)
        return _shown(row)
    named = "with that id" if key_id.startswith(PREFIX) else one_line(key_id, 60)
    raise NotFoundError(f"There is no key {named}. List the keys to see their ids.")


async def revoke_all(db: Db, user: str) -> int:
    if revoked := await db.count_changed("DELETE FROM api_keys WHERE person = $user", user=user):
        await _count_a_revocation(db)
    return revoked


async def _count_a_revocation(db: Db) -> None:
    await db.run("UPDATE revocations SET keys = keys + 1")


async def holders(db: Db, digests: Iterable[str]) -> tuple[int, dict[str, str]]:
    """Returns the count of revocations, and the user of each valid key. Raises NotAllowedError after a restore."""
    query = "SELECT person FROM api_keys WHERE digest = $digest"
    users = {digest: user for digest in digests for user in await db.column(query, digest=digest)}
    if users and await restores.are_users_suspended(db):
        raise NotAllowedError(restores.SUSPENDED)
    return await db.value("SELECT max(keys) FROM revocations") or 0, users


def _shown(row: Row) -> ApiKey:
    return ApiKey(row.id, row.person, instant(row.created_at))
