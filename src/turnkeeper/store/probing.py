"""Finding out whether the store can take real work again."""

import base64
import os

from turnkeeper.store.protocol import Db


async def rehearse(db: Db, size: int) -> None:
    """Store a message of that many bytes in the tables where real ones go, and take it out again."""
    name = f"\tprobe {db.me}"  # a real session's name is printable
    filler = base64.b64encode(os.urandom(size * 3 // 4 + 1)).decode()[:size]  # random, or it would be compressed
    await db.run("INSERT INTO sessions (name, created_at, updated_at) VALUES ($name, 0, 0)", name=name)
    query = """INSERT INTO turns (id, session, history, origin, owner, hosted, can_ask, status, created_at)
               VALUES ($name, $name, 0, 'probe', $name, FALSE, FALSE, 'queued', 0) RETURNING n"""
    n = await db.value(query, name=name)
    await db.run("INSERT INTO entries (turn, seq, body) VALUES ($n, 0, $filler)", n=n, filler=filler)
    await db.run("DELETE FROM turns WHERE n = $n", n=n)
    await db.run("DELETE FROM sessions WHERE name = $name", name=name)
