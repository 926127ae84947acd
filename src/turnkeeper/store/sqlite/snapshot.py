"""The store as a backup holds it: one file, which is marked as a backup."""

import contextlib
import shutil
from collections.abc import Iterable
from pathlib import Path

import apsw
import msgspec

from turnkeeper.redaction.vault import Vault
from turnkeeper.store.blobs import uses
from turnkeeper.store.blobs.rows import Blob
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
_SETTLE_BLOBS = f"""
    DELETE FROM blob_references WHERE hold IS NOT NULL;
    DELETE FROM blobs WHERE NOT {uses.IS_KEPT};
    UPDATE blobs SET place = 'disk', is_loose = FALSE, is_left_out = FALSE"""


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


def kept_blobs(copy: Path) -> list[tuple[Blob, bool]]:
    """Returns the blobs that a turn or a file refers to, each with whether an earlier backup left it out."""
    with sqlite_file.opened(copy, _connect_as_it_is) as connection:
        query = f"SELECT name, bytes, place, is_left_out FROM blobs WHERE {uses.IS_KEPT} ORDER BY name"
        return [(Blob(*row[:3]), bool(row[3])) for row in connection.execute(query)]


def settle_blobs(copy: Path, left_out: Iterable[str]) -> None:
    """Makes the rows say what the archive holds. A blob that is left out has no digest, so no new file reuses it."""
    with sqlite_file.opened(copy, _connect_as_it_is) as connection, connection:
        if connection.table_exists("main", "blobs"):
            connection.execute(_SETTLE_BLOBS)
            query = "UPDATE blobs SET is_left_out = TRUE, digest = '' WHERE name = ?"
            connection.executemany(query, [(name,) for name in left_out])


def uses_of(copy: Path, names: Iterable[str]) -> dict[str, str]:
    """Says what each of the blobs belongs to."""
    with sqlite_file.opened(copy, _connect_as_it_is) as connection:
        return {name: uses.described([use for (use,) in connection.execute(uses.USES, (name,))]) for name in names}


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
