"""Moving a SQLite store into PostgreSQL: in one transaction, which commits only if every table reads back the same."""

import graphlib
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import apsw
import asyncpg

from turnkeeper.core.errors import ConflictError, StoreError
from turnkeeper.store.postgres.database import OUTAGES, Connection, Database
from turnkeeper.store.sqlite import file as sqlite_file

_BATCH = 5000
_IN_USE = "SELECT 1 FROM sessions UNION ALL SELECT 1 FROM tasks UNION ALL SELECT 1 FROM nodes WHERE hosting LIMIT 1"


async def copy(path: Path, database: Database) -> dict[str, int]:
    """How many rows each table has. The source is only read."""
    source, target = sqlite_file.connect(path), None
    try:
        await database.migrate()
        target = await database.connect("copy", idle_in_transaction_session_timeout="0")
        source.execute("BEGIN")
        tables = _tables(source)
        async with target.transaction():
            await target.execute(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
            if await target.fetchval(_IN_USE):
                raise ConflictError(
                    f"{database.name} is in use already. Copy into an empty database, before it serves."
                )
            return {table: await _copy_table(source, target, table, order) for table, order in tables.items()}
    except apsw.Error as error:
        raise sqlite_file.explain(path, error) from error
    except (*OUTAGES, asyncpg.PostgresError) as error:
        raise database.explain(error) from error
    finally:
        source.close()
        if target:
            target.terminate()


def _tables(store: apsw.Connection) -> dict[str, str]:
    """Those that both databases have, each with the order of its rows, and after the tables that it refers to."""
    listing = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT GLOB 'sqlite_*'"
    parents, key = 'SELECT "table" FROM pragma_foreign_key_list(?)', "SELECT name FROM pragma_table_info(?) WHERE pk"
    names = sorted(name for (name,) in store.execute(listing))
    graph = {name: sorted({parent for (parent,) in store.execute(parents, (name,))} - {name}) for name in names}
    return {
        name: ", ".join(column for (column,) in store.execute(f"{key} ORDER BY pk", (name,))) or "rowid"
        for name in graphlib.TopologicalSorter(graph | {"texts": ["turns"]}).static_order()
        if name != "probe"
    }


async def _copy_table(source: apsw.Connection, target: Connection, table: str, order: str) -> int:
    described = (await target.prepare(f"SELECT * FROM {table}")).get_attributes()
    columns, flags = [one.name for one in described], [one.type.name == "bool" for one in described]
    select = f"SELECT {', '.join(columns)} FROM {table}"
    await target.execute(f"DELETE FROM {table}")  # what a gateway that was merely started has left
    count = checksum = 0
    for batch in _batches(source.execute(f"{select} ORDER BY {order}"), flags):
        await target.copy_records_to_table(table, records=batch, columns=columns)
        count, checksum = count + len(batch), checksum + sum(map(_digest, batch))
    async for row in target.cursor(select, prefetch=_BATCH):
        checksum -= _digest(tuple(row))
    if checksum:
        raise StoreError(f"The table {table} does not read back as it was written, so nothing was copied.")
    if "n" in columns:
        await target.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'n'), max(n)) FROM {table}")
    return count


def _batches(rows: apsw.Cursor, flags: Sequence[bool]) -> Iterator[list[tuple[Any, ...]]]:
    while batch := list(itertools.islice(rows, _BATCH)):
        yield [tuple(bool(value) if flag else value for value, flag in zip(row, flags, strict=True)) for row in batch]


def _digest(row: tuple[Any, ...]) -> int:
    """Digests are added up, since the two databases sort text differently."""
    return int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=16).digest())
