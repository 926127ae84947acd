"""The store as a backup holds it: one file, which is marked as a backup."""

import contextlib
import shutil
from collections.abc import Iterable
from pathlib import Path

import apsw
import msgspec

from turnkeeper.redaction.vault import Vault
from turnkeeper.store.feature_rows import Documents
from turnkeeper.store.restores import HAS_USERS
from turnkeeper.store.sqlite import file as sqlite_file
from turnkeeper.store.sqlite import stale

# The search index holds a secret as stems, which no scan would find. So such turns are indexed anew after a restore.
_UNINDEX = """
    CREATE TEMP TABLE leaking AS
        SELECT rowid AS n FROM texts WHERE rowid IN (SELECT turn FROM entries WHERE leaks(body));
    DELETE FROM texts WHERE rowid IN leaking;
    INSERT INTO leaking SELECT up_to FROM unindexed;
    DELETE FROM unindexed;
    INSERT INTO unindexed (up_to) SELECT n FROM leaking ORDER BY n DESC LIMIT 1"""


def take(store: Path, copy: Path) -> Path | None:
    """Makes a consistent copy in today's format, while other processes go on writing.

    An older store is not migrated, since its release may still be using it. For such a store, returns the path
    of a second copy, in the older format.
    """
    try:
        with contextlib.closing(sqlite_file.connect(store, migrates=False)) as source:
            source.execute("VACUUM INTO ?", (str(copy),))
        with sqlite_file.opened(copy, _connect_as_it_is) as connection:
            version = connection.pragma("user_version")
        if version == len(sqlite_file.MIGRATIONS):
            return None
        older = shutil.copyfile(copy, copy.with_name(f"{copy.name}.format-{version}"))
        sqlite_file.connect(copy).close()
        return older
    except apsw.Error as error:
        raise sqlite_file.explain(store if isinstance(error, sqlite_file.DAMAGE) else copy, error) from error


def mark(copy: Path, now: float) -> None:
    with sqlite_file.opened(copy, _connect_as_it_is) as connection:
        connection.execute("DELETE FROM backups WHERE restored_at IS NULL")  # A migration may have left a mark.
        connection.execute("INSERT INTO backups (taken_at) VALUES (?)", (now,))


def has_users(copy: Path) -> bool:
    with sqlite_file.opened(copy, _connect_as_it_is) as connection:
        return bool(connection.execute(HAS_USERS).fetchall())


def seal(copy: Path, vault: Vault, secrets: Iterable[str], documents: Documents) -> None:
    """Seals the secrets that were stored before they were configured."""

    def redacted(name: str, text: str) -> str:
        if name in documents:
            with contextlib.suppress(msgspec.DecodeError):  # A damaged row can still be masked.
                return vault.seal(vault.open(text, documents[name]))
        return vault.scanner.mask_configured(text)

    forms = [form for secret in secrets for form in {secret, msgspec.json.encode(secret).decode()[1:-1]}]
    with sqlite_file.opened(copy, _connect_as_it_is) as connection:
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        connection.create_scalar_function("leaks", lambda *texts: any(form in str(texts[0]) for form in forms))
        connection.create_scalar_function("redacted", lambda *texts: redacted(*map(str, texts)))
        for table in stale.TABLES:
            connection.execute(f"DROP TABLE IF EXISTS {table}")
        if forms and connection.table_exists("main", "unindexed"):
            connection.execute(_UNINDEX)
        for name in [*documents, "texts.body", "deliveries.error"] if forms else ():
            table, column = name.split(".")
            if connection.table_exists("main", table):  # An earlier release's store has fewer tables.
                query = f"UPDATE {table} SET {column} = redacted(?, {column}) WHERE leaks({column})"
                connection.execute(query, (name,))


def _connect_as_it_is(copy: Path) -> apsw.Connection:
    connection = apsw.Connection(str(copy))
    connection.execute("PRAGMA journal_mode=DELETE; PRAGMA secure_delete=ON").fetchall()
    return connection
