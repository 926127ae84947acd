"""Idempotency keys. Each is kept, hashed, in the row that it made, so it lasts exactly as long as that row."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct

from turnkeeper.core.errors import ConflictError
from turnkeeper.store.protocol import Db

Table = Literal["jobs", "tasks", "task_comments"]

# The column that identifies what a key has made, and the words for it.
_MADE: dict[Table, tuple[str, str]] = {
    "jobs": ("id", "another job,"),
    "tasks": ("id", "another task,"),
    "task_comments": ("task", "another comment, on task"),
}


class Key(Struct, frozen=True):
    hashed: str
    digest: str  # of the request that it came with


def hashed(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:32]


def of(key: str | None, *, scope: str, request: object) -> Key | None:
    """`request` is as the caller sent it: what checking makes of it may change with the settings or the time."""
    return Key(hashed(scope, key), hashed(request)) if key else None


async def made(db: Db, table: Table, key: Key | None) -> str | None:
    """The id of what this key has made already. Other requests with the key wait for this transaction."""
    if key is None:
        return None
    await db.lock(key.hashed)
    column, words = _MADE[table]
    for first, digest in await db.run(f"SELECT {column}, digest FROM {table} WHERE dedup_key = $key.hashed", key=key):
        if digest != key.digest:
            raise ConflictError(f"That idempotency key was used for {words} {first}. Use a new key.")
        return str(first)
    return None


async def attach(db: Db, table: Literal["jobs", "tasks"], row_id: str, key: Key | None) -> None:
    if key:
        query = f"UPDATE {table} SET dedup_key = $key.hashed, digest = $key.digest WHERE id = $id"
        await db.run(query, id=row_id, key=key)
