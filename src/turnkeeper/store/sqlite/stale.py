"""Erasing the tables that a migration has set aside, because they could be too large to drop at once."""

import asyncio

from turnkeeper.store.protocol import Db, Transactions

TABLES = {"stale_content": 1000, "stale_data": 200}  # each with how many of its rows make about a megabyte
_PAUSE = 0.01  # in which another process can take the write lock


async def erase(store: Transactions) -> None:
    for table in TABLES:
        is_left = await store.read(_exists, table)
        while is_left and await store.write(_erase_some, table):  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE)


async def _exists(db: Db, table: str) -> bool:
    return bool(await db.run("SELECT 1 FROM sqlite_schema WHERE name = $table", table=table))


async def _erase_some(db: Db, table: str) -> bool:
    """Returns whether any row may be left. Another process may be erasing the table too."""
    query = f"DELETE FROM {table} WHERE id IN (SELECT id FROM {table} ORDER BY id DESC LIMIT $most)"
    if await _exists(db, table) and await db.count_changed(query, most=TABLES[table]) == TABLES[table]:
        return True
    await db.run(f"DROP TABLE IF EXISTS {table}")
    return False
