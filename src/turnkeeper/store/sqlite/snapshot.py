"""The store as a backup holds it: one file, which knows that it is a backup."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import apsw
import msgspec

from turnkeeper.core.entries import Entry, Rule
from turnkeeper.redaction.vault import Vault
from turnkeeper.store.audit import DOCUMENTS
from turnkeeper.store.sqlite import file as sqlite_file

_TYPES: dict[str, Any] = {"entries": Entry, "approvals": Rule}  # The other tables are sealed as plain JSON.


def take(store: Path, copy: Path) -> Path | None:
    """A consistent copy in today's format, while others go on writing.

    An older store is not migrated, since its release may still be using it. Returns a second copy in that format.
    """
    try:
        with contextlib.closing(sqlite_file.connect(store, migrates=False)) as source:
            source.execute("VACUUM INTO ?", (str(copy),))
        with _opened(copy) as connection:
            version = connection.pragma("user_version")
        if version == sqlite_file.todays_format():
            return None
        older = shutil.copyfile(copy, copy.with_name(f"{copy.name}.format-{version}"))
        sqlite_file.connect(copy).close()
        return older
    except apsw.Error as error:
        raise sqlite_file.explain(store if isinstance(error, sqlite_file.DAMAGE) else copy, error) from error


def mark(copy: Path, now: float) -> None:
    with _opened(copy) as connection:
        connection.execute("DELETE FROM backups WHERE restored_at IS NULL")  # as a migration may have left
        connection.execute("INSERT INTO backups (taken_at) VALUES (?)", (now,))


def seal(copy: Path, vault: Vault, secrets: Iterable[str]) -> None:
    """Seals the secrets that were stored before they were configured."""

    def redacted(table: str, column: str, text: str) -> str:
        if (table, column) in documents:
            with contextlib.suppress(msgspec.DecodeError):  # A damaged row can still be masked.
                return vault.seal(vault.open(text, _TYPES.get(table, Any)))
        return vault.scanner.mask_configured(text)

    forms = [form for secret in secrets for form in {secret, msgspec.json.encode(secret).decode()[1:-1]}]
    documents = [("entries", "body"), *DOCUMENTS]
    with _opened(copy) as connection:
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)
        connection.create_scalar_function("leaks", lambda *texts: any(form in str(texts[0]) for form in forms))
        connection.create_scalar_function("redacted", lambda *texts: redacted(*map(str, texts)))
        for table, column in [*documents, ("texts", "body"), ("deliveries", "error")] if forms else ():
            if connection.table_exists("main", table):  # an earlier release's store has fewer
                query = f"UPDATE {table} SET {column} = redacted(?, ?, {column}) WHERE leaks({column})"
                connection.execute(query, (table, column))


@contextlib.contextmanager
def _opened(copy: Path) -> Iterator[apsw.Connection]:
    try:
        with contextlib.closing(apsw.Connection(str(copy))) as connection:
            connection.execute("PRAGMA journal_mode=DELETE; PRAGMA secure_delete=ON").fetchall()
            yield connection
    except apsw.Error as error:
        raise sqlite_file.explain(copy, error) from error
