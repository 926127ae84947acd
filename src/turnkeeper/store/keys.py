"""Idempotency keys. Each is kept, hashed, in the row that it made, so it lasts exactly as long as that row."""

import hashlib

import msgspec
from msgspec import Struct

from turnkeeper.core.errors import ConflictError
from turnkeeper.core.people import OWNER
from turnkeeper.store.protocol import Db


class KeyedTable(Struct, frozen=True):
    """A feature's table with the columns `dedup_key` and `digest`."""

    name: str
    id_column: str  # identifies what a key has made
    words: str  # come before that id in the error for a reused key


class Key(Struct, frozen=True):
    hashed: str
    digest: str  # of the request that it came with


def hashed(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:32]


def hashed_for(user: str, *values: object) -> str:
    """Keys are per user. The owner's hashes are stored without a name."""
    return hashed(*values) if user == OWNER else hashed(*values, user)


def of(key: str | None, *, user: str, scope: str, request: object) -> Key | None:
    """Pass `request` as the caller sent it, since its validated form may change with the settings or the time."""
    return Key(hashed_for(user, scope, key), hashed(request)) if key else None


async def made(db: Db, table: KeyedTable, key: Key | None) -> str | None:
    """Returns the id of what this key has made already. Other requests with the key wait for this transaction."""
    if key is None:
        return None
    await db.lock(key.hashed)
    query = f"SELECT {table.id_column}, digest FROM {table.name} WHERE dedup_key = $key.hashed"
    for first, digest in await db.run(query, key=key):
        if digest != key.digest:
            raise ConflictError(f"That idempotency key was used for {table.words} {first}. Use a new key.")
        return str(first)
    return None


async def attach(db: Db, table: KeyedTable, row_id: str, key: Key | None) -> None:
    if key:
        query = f"UPDATE {table.name} SET dedup_key = $key.hashed, digest = $key.digest WHERE id = $id"
        await db.run(query, id=row_id, key=key)
