"""Connecting to the database, and bringing its tables up to date."""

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
    asyncpg.InvalidTransactionStateError,  # it is read-only, or has ended an idle transaction of ours
    asyncpg.OperatorInterventionError,
    asyncpg.PostgresSystemError,
)
DAMAGE = (asyncpg.DataCorruptedError, asyncpg.IndexCorruptedError, asyncpg.UndefinedFileError)
# Whoever is paused inside a transaction loses its locks after this.
LONGEST_IDLE_SECONDS = 3
_CONNECT_SECONDS = 5
_MIGRATIONS = Path(__file__).parent.parent / "migrations" / "postgres"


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

    def explain(self, error: BaseException) -> StoreError:
        if isinstance(error, DAMAGE):
            return DamageError(self.describe_damage(error))
        cause = one_line(str(error)).rstrip(".") or "it did not answer in time"
        return StoreError(f"Cannot use the store, {self.name}: {cause}. Check the server and [store] url.")

    def describe_damage(self, error: Exception) -> str:
        advice = "REINDEX mends an index. For anything else, restore a backup."
        return f"The store, {self.name}, is damaged: {one_line(str(error)).rstrip('.')}. {advice}"

    async def migrate(self, *, for_a_backup: bool = False) -> None:
        """Under a lock, so that nodes may start together. A backup leaves an older database to its release."""
        migrations = sorted(_MIGRATIONS.glob("*.sql"))
        connection = await self.connect("migration", idle_in_transaction_session_timeout="60s")
        try:
            if (encoding := connection.get_settings().server_encoding) != "UTF8":
                raise StoreError(f"{self.name} has the encoding {encoding}. Create a database in UTF8.")
            if (version := await self._version(connection, len(migrations))) < len(migrations):
                if version and for_a_backup:
                    raise StoreError(
                        f"{self.name} has an earlier release's format, {version}, and was left as it is. "
                        "Back it up with pg_dump. This command can do so once the upgraded gateway has started."
                    )
                await self._apply(connection, migrations)
            await lineage.check(connection)
        finally:
            connection.terminate()

    async def _apply(self, connection: Connection, migrations: list[Path]) -> None:
        await connection.execute("SELECT pg_advisory_lock(hashtextextended('turnkeeper migration', 0))")
        async with connection.transaction():
            if not (version := await self._version(connection, len(migrations))):
                await connection.execute(
                    "CREATE SCHEMA IF NOT EXISTS turnkeeper; CREATE TABLE format AS SELECT 0 AS version"
                )
            for migration in migrations[version:]:
                await connection.execute(migration.read_text("utf-8"))
            await connection.execute("UPDATE format SET version = $1", len(migrations))

    async def _version(self, connection: Connection, newest: int) -> int:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = 'turnkeeper' AND tablename = 'format'"
        version = await connection.fetchval(query) and await connection.fetchval(
            "SELECT version FROM turnkeeper.format"
        )
        if (version or 0) > newest:
            raise StoreError(
                f"{self.name} was written by a newer Turnkeeper (format {version}; this one reads up to {newest}). "
                "Upgrade Turnkeeper to open it."
            )
        return int(version or 0)
