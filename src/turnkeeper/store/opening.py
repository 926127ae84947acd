"""The store that a home's settings name."""

import importlib.util

from turnkeeper.config.home import Home
from turnkeeper.core.errors import ConfigError
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.redaction.vault import Vault
from turnkeeper.store.notifications import Listener
from turnkeeper.store.protocol import Store
from turnkeeper.store.sqlite.store import SqliteStore


def vault_of(home: Home) -> Vault:
    return Vault(home.path / "secret.key", Scanner(home.secrets))


def store_of(home: Home, vault: Vault, listener: Listener = lambda _: None, *, is_gateway: bool = False) -> Store:
    """Returns the store unopened. Nothing is touched until its `open` is called."""
    if not home.settings.store.url:
        return SqliteStore(home.path, vault, listener, is_gateway=is_gateway)
    need_the_cluster_extra()
    from turnkeeper.store.postgres.store import PostgresStore

    return PostgresStore(home.settings.store, vault, listener, is_gateway=is_gateway)


def need_the_cluster_extra() -> None:
    for package in ("asyncpg", "dbos"):
        if not importlib.util.find_spec(package):
            raise ConfigError(f"PostgreSQL needs {package}. Install Turnkeeper with the extra `cluster`.")
