"""Connecting to the database, and bringing its tables up to date."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import asyncpg

from turnkeeper.core.errors import ConfigError, DamageError, StoreError
from turnkeeper.core.text import one_line
from turnkeeper.store.postgres import lineage

if TYPE_CHECKING:
    Connection = asyncpg.Connection[Any]
else:
    Connection = asyncpg.Connection

OUTAGES = (
    OSError,  # a timeout too
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InvalidTransactionStateError,  # The server is read-only, or has ended our idle transaction.
    asyncpg.OperatorInterventionError,
    asyncpg.PostgresSystemError,
)
DAMAGE = (asyncpg.DataCorruptedError, asyncpg.IndexCorruptedError, asyncpg.UndefinedFileError)
# A process that is paused inside a transaction loses its locks after this long.
LONGEST_IDLE_SECONDS = 3
_CONNECT_SECONDS = 5
_MIGRATIONS = sorted((Path(__file__).parent.parent / "migrations" / "postgres").glob("*.sql"))


class Database:
    def __init__(self, url: str) -> None:
        self.url = url.strip()
        try:
            parts = urlsplit(self.url)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in ("postgresql", "postgres"):
            raise ConfigError("config.toml: [store] url must look like postgresql://USER:PASSWORD@HOST/DATABASE.")
        self.name = f"PostgreSQL at {parts.netloc.rpartition('@')[2]}{parts.path}"

    async def connect(self, node: str, **settings: str) -> Connection:
        usual = {"search_path": "turnkeeper", "application_name": node, "jit": "off"}
        usual["idle_in_transaction_session_timeout"] = f"{LONGEST_IDLE_SECONDS}s"
        try:
            return await asyncpg.connect(self.url, timeout=_CONNECT_SECONDS, server_settings=usual | settings)
        except ValueError:  # its message may quote a part of the password
            raise ConfigError("config.toml: [store] url cannot be read. Percent-encode its password.") from None

    @contextlib.asynccontextmanager
    async def connected(self, name: str, **settings: str) -> AsyncIterator[Connection]:
        """Yields a connection for one piece of work, and raises the database's errors as StoreError."""
        connection = None
        try:
            yield (connection := await self.connect(name, **settings))
        except (*OUTAGES, asyncpg.PostgresError) as error:
            raise self.explain(error) from error
        finally:
            if connection:
                connection.terminate()

    def explain(self, error: BaseException) -> StoreError:
        if isinstance(error, DAMAGE):
            return DamageError(self.describe_damage(error))
        cause = one_line(str(error)).rstrip(".") or "it did not answer in time"
        return StoreError(f"Cannot use the store, {self.name}: {cause}. Check the server and [store] url.")

    def describe_damage(self, error: Exception) -> str:
        advice = "REINDEX mends an index. For anything else, restore a backup."
        return f"The store, {self.name}, is damaged: {one_line(str(error)).rstrip('.')}. {advice}"

    async def migrate(self, *, for_a_backup: bool = False) -> None:
        """Migrates under a lock, so that nodes may start together. A backup refuses an older database instead."""
        async with self.connected("migration", idle_in_transaction_session_timeout="60s") as connection:
            if (encoding := connection.get_settings().server_encoding) != "UTF8":
                raise StoreError(f"{self.name} has the encoding {encoding}. Create a database in UTF8.")
            if (version := await self._version(connection)) < len(_MIGRATIONS):
                if version and for_a_backup:
                    raise StoreError(
                        f"{self.name} has an earlier release's format, {version}, and was left as it is. "
                        "Back it up with pg_dump. This command can do so once the upgraded gateway has started."
                    )
                await self._apply(connection)
            await lineage.check(connection)

    async def _apply(self, connection: Connection) -> None:
        await connection.execute("SELECT pg_advisory_lock(hashtextextended('turnkeeper migration', 0))")
        async with connection.transaction():
            if not (version := await self._version(connection)):
                await connection.execute("CREATE SCHEMA IF NOT EXISTS turnkeeper")
                await connection.execute("CREATE TABLE format AS SELECT 0 AS version")
            for migration in _MIGRATIONS[version:]:
                await connection.execute(migration.read_text("utf-8"))
            await connection.execute("UPDATE format SET version = $1", len(_MIGRATIONS))

    async def _version(self, connection: Connection) -> int:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = 'turnkeeper' AND tablename = 'format'"
        if not await connection.fetchval(query):
            return 0
        version, newest = await connection.fetchval("SELECT version FROM turnkeeper.format") or 0, len(_MIGRATIONS)
        if version > newest:
            raise StoreError(
                f"{self.name} was written by a newer Turnkeeper (format {version}; this one reads up to {newest}). "
                "Upgrade Turnkeeper to open it."
            )
        return int(version)
