"""Finding the store that a home uses, and copying it into one SQLite file."""

import asyncio
import re
import time
import tomllib
from pathlib import Path

from turnkeeper.config.files import CONFIG_FILE, ENV_FILE, expand, read_text, read_variables
from turnkeeper.config.home import process_environment
from turnkeeper.core.errors import ConfigError
from turnkeeper.store.blobs.bucket import Bucket
from turnkeeper.store.opening import need_the_cluster_extra
from turnkeeper.store.sqlite import snapshot


def url_of(home: Path) -> str:
    """Returns `[store] url`, even if other settings are invalid. Raises ConfigError if that setting is unreadable."""
    return _setting(home, "url")


def bucket_of(home: Path) -> Bucket:
    if not (url := _setting(home, "blobs_url")):
        raise ConfigError("Some files are in a bucket, and [store] blobs_url is not set. Set it again.")
    return Bucket(url, _environment(home))


def _environment(home: Path) -> dict[str, str]:
    return read_variables(home / ENV_FILE) | process_environment()


def _setting(home: Path, name: str) -> str:
    text = read_text(file := home / CONFIG_FILE)
    try:
        store = tomllib.loads(text).get("store", {})
    except tomllib.TOMLDecodeError:
        store = None if re.search(r"(?m)^\W*store\b|postgres", text) else {}
    if not isinstance(store, dict) or not isinstance(url := store.get(name, ""), str):
        raise ConfigError(f"{file}: [store] cannot be read, so it is unknown which store to back up. Mend the file.")
    if "${" in url:
        return str(expand(url, ("store", name), file, _environment(home)))
    return url


def copy(home: Path, url: str, file: Path) -> Path | None:
    """Writes a consistent snapshot, marked as a backup. If the store's format is older, returns a copy in it too."""
    now, older = time.time(), None
    if url:
        need_the_cluster_extra()
        from turnkeeper.store.postgres.copying import copy_out
        from turnkeeper.store.postgres.database import Database

        asyncio.run(copy_out(Database(url), file))
    else:
        older = snapshot.take(home / "state.db", file)
    snapshot.mark(file, now)
    return older
