"""Copying a store between SQLite and PostgreSQL, in one transaction. Every table has to read back the same."""

import contextlib
import graphlib
import hashlib
import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import apsw
import asyncpg

from turnkeeper.config.home import BLOBS_FOLDER
from turnkeeper.core.errors import ConfigError, ConflictError, StoreError
from turnkeeper.store.blobs import moving, uses
from turnkeeper.store.blobs.places import Place
from turnkeeper.store.blobs.spool import CHUNK
from turnkeeper.store.postgres.database import OUTAGES, Connection, Database
from turnkeeper.store.sqlite import file as sqlite_file
from turnkeeper.store.sqlite import stale

_BATCH = 5000
_CHUNK_SECONDS = 30
_IN_USE = """SELECT 1 FROM sessions UNION ALL SELECT 1 FROM tasks UNION ALL SELECT 1 FROM blobs
             UNION ALL SELECT 1 FROM nodes WHERE hosting LIMIT 1"""
# What nothing keeps is not copied. If it is in the bucket already, its row stays for the sweep.
_FORGET_UNKEPT_BLOBS = f"""DELETE FROM blob_references WHERE hold IS NOT NULL;
                           DELETE FROM blobs WHERE place = 'disk' AND NOT {uses.IS_KEPT}"""
# A copy numbers new turns on from the last one that it has, and those must not count as turns from a private time.
_FORGET_UNUSED_NUMBERS = ";".join(
    f"""UPDATE {table} SET private_until = (SELECT coalesce(max(n), 0) FROM turns)
        WHERE private_until > (SELECT coalesce(max(n), 0) FROM turns)"""
    for table in ("sessions", "deleted_chats")
)


async def copy(path: Path, database: Database, bucket: Place | None = None) -> dict[str, int]:
    """Copies a SQLite store into the database, and returns each table's number of rows. The source is only read.

    Its blobs go into the bucket, or without one into the database.
    """
    with sqlite_file.opened(path) as source:
        await database.migrate()
        source.execute("BEGIN")
        tables = _tables(source)
        async with database.connected("copy", idle_in_transaction_session_timeout="0") as target, target.transaction():
            await target.execute(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
            if await target.fetchval(_IN_USE):
                advice = "Copy into an empty database, before it serves."
                raise ConflictError(f"{database.name} is in use already. {advice}")
            counts = {table: await _copy_table(source, target, table, order) for table, order in tables.items()}
            await target.execute(_FORGET_UNUSED_NUMBERS)
            await _copy_blobs(
                path.with_name(BLOBS_FOLDER), target, bucket or _Chunks(database, target), is_bucket=bool(bucket)
            )
            return counts


async def _copy_blobs(folder: Path, target: Connection, place: Place, *, is_bucket: bool) -> None:
    await target.execute(_FORGET_UNKEPT_BLOBS)
    kept = await target.fetch(f"SELECT name, bytes, place, is_left_out FROM blobs WHERE {uses.IS_KEPT}")
    if not is_bucket and any(row["place"] == "bucket" for row in kept):
        raise ConfigError("Some files are in a bucket, and [store] blobs_url is not set. Set it again.")
    await target.execute("UPDATE blobs SET place = $1 WHERE place = 'disk'", "bucket" if is_bucket else "database")
    optional = {row["name"] for row in kept if row["is_left_out"]}
    if lost := await moving.copy_all(folder, [row["name"] for row in kept], place, optional):
        used_by = uses.described([use for (use,) in await target.fetch(uses.USES.replace("$name", "$1"), lost)])
        raise StoreError(
            f"The stored file {lost}, of {used_by}, is missing or corrupt, so nothing was copied. Put it back, "
            "or delete what it belongs to. To go on without it, take a backup and copy that."
        )


@contextlib.asynccontextmanager
async def chunks_of(database: Database) -> AsyncIterator[Place]:
    """The blobs in a database whose store is not open, as for a backup."""
    with _as_store_errors(database):
        connection = await database.connect("backup")
    try:
        yield _Chunks(database, connection)
    finally:
        connection.terminate()


class _Chunks:
    """`blob_chunks` through one connection, so that all that is written can be part of one transaction."""

    def __init__(self, database: Database, connection: Connection) -> None:
        self._database, self._connection = database, connection

    async def write(self, name: str, source: BinaryIO) -> None:
        for place, data in enumerate(iter(lambda: source.read(CHUNK), b"")):
            await self._run("INSERT INTO blob_chunks (blob, place, data) VALUES ($1, $2, $3)", name, place, data)

    async def read(self, name: str) -> AsyncGenerator[bytes, None]:
        for place in itertools.count():
            if not (
                data := await self._run("SELECT data FROM blob_chunks WHERE blob = $1 AND place = $2", name, place)
            ):
                return
            yield data

    async def delete(self, name: str) -> None:
        await self._run("DELETE FROM blob_chunks WHERE blob = $1", name)

    async def _run(self, query: str, *arguments: object) -> Any:
        with _as_store_errors(self._database):
            return await self._connection.fetchval(query, *arguments, timeout=_CHUNK_SECONDS)


@contextlib.contextmanager
def _as_store_errors(database: Database) -> Iterator[None]:
    try:
        yield
    except (*OUTAGES, asyncpg.PostgresError) as error:
        raise database.explain(error) from error


async def copy_out(database: Database, path: Path) -> None:
    """Copies one snapshot of the database into a new SQLite store. Nodes may go on writing."""
    await database.migrate(for_a_backup=True)
    async with database.connected("backup", idle_in_transaction_session_timeout="0") as source:
        with sqlite_file.opened(path) as target:
            target.pragma("journal_mode", "delete")  # A write-ahead log would hold a second copy of everything.
            target.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
            target.execute("BEGIN")
            async with source.transaction(isolation="repeatable_read", readonly=True):
                for table in _tables(target):
                    await _copy_table_out(source, target, table)
            target.execute(_FORGET_UNUSED_NUMBERS)
            target.execute("COMMIT")


async def _copy_table_out(source: Connection, target: apsw.Connection, table: str) -> None:
    columns, flags = await _columns(source, table)
    select = f"SELECT {', '.join(columns)} FROM {table}"
    insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    target.execute(f"DELETE FROM {table}")  # A migration may have inserted rows.
    checksum = 0
    async for row in source.cursor(select, prefetch=_BATCH // 10):
        target.execute(insert, tuple(row))
        checksum += _digest(tuple(row))
    if checksum != sum(_digest(row) for batch in _batches(target.execute(select), flags) for row in batch):
        raise _differs(table)


async def _columns(database: Connection, table: str) -> tuple[list[str], list[bool]]:
    """Returns the columns' names, and for each column whether it is a boolean."""
    described = (await database.prepare(f"SELECT * FROM {table}")).get_attributes()
    return [one.name for one in described], [one.type.name == "bool" for one in described]


def _differs(table: str) -> StoreError:
    return StoreError(f"The table {table} does not read back as it was written, so nothing was copied.")


def _tables(store: apsw.Connection) -> dict[str, str]:
    """Maps the tables that both databases have to the order of their rows. Referenced tables come first."""
    listing = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table' AND name NOT GLOB 'sqlite_*'"
    parents, key = 'SELECT "table" FROM pragma_foreign_key_list(?)', "SELECT name FROM pragma_table_info(?) WHERE pk"
    names = sorted(name for (name,) in store.execute(listing))
    graph = {name: sorted({parent for (parent,) in store.execute(parents, (name,))} - {name}) for name in names}
    return {
        name: ", ".join(column for (column,) in store.execute(f"{key} ORDER BY pk", (name,))) or "rowid"
        for name in graphlib.TopologicalSorter(graph | {"texts": ["turns"]}).static_order()
        if name != "probe" and name not in stale.TABLES
    }


async def _copy_table(source: apsw.Connection, target: Connection, table: str, order: str) -> int:
    columns, flags = await _columns(target, table)
    select = f"SELECT {', '.join(columns)} FROM {table}"
    await target.execute(f"DELETE FROM {table}")  # Even a gateway that served nothing has left rows.
    count = checksum = 0
    for batch in _batches(source.execute(f"{select} ORDER BY {order}"), flags):
        await target.copy_records_to_table(table, records=batch, columns=columns)
        count, checksum = count + len(batch), checksum + sum(map(_digest, batch))
    async for row in target.cursor(select, prefetch=_BATCH):
        checksum -= _digest(tuple(row))
    if checksum:
        raise _differs(table)
    if "n" in columns:
        await target.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'n'), max(n)) FROM {table}")
    return count


def _batches(rows: apsw.Cursor, flags: Sequence[bool]) -> Iterator[list[tuple[Any, ...]]]:
    while batch := list(itertools.islice(rows, _BATCH)):
        yield [tuple(bool(value) if flag else value for value, flag in zip(row, flags, strict=True)) for row in batch]


def _digest(row: tuple[Any, ...]) -> int:
    """Digests are added up, since the two databases sort text differently."""
    return int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=16).digest())
