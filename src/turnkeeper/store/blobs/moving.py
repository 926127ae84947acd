"""Copying a folder's blobs to another place, all or nothing, for `store copy`."""

import contextlib
import hashlib
from collections.abc import Container, Iterable
from pathlib import Path

from turnkeeper.core.errors import StoreError
from turnkeeper.store.blobs.places import Place
from turnkeeper.store.blobs.rows import sha256_of
from turnkeeper.store.blobs.spool import as_store_errors


async def copy_all(folder: Path, names: Iterable[str], target: Place, optional: Container[str]) -> str | None:
    """Returns the first blob that cannot be had whole, unless it is `optional`. What was written is then deleted again.

    A blob that the target has already is neither written nor deleted: the store that a backup replaces may need it.
    """
    written, is_done = list[str](), False
    try:
        for name in names:
            if await _is_whole(target, name):
                continue
            if (folder / name).exists():
                written.append(name)
                await _write(folder, name, target)
                if await _is_whole(target, name):
                    continue
            if name not in optional:
                return name
        is_done = True
        return None
    finally:
        with contextlib.suppress(StoreError):  # The next copy uses what an outage leaves behind.
            for name in () if is_done else written:
                await target.delete(name)


async def _write(folder: Path, name: str, target: Place) -> None:
    with as_store_errors(folder), (folder / name).open("rb") as source:
        await target.write(name, source)


async def _is_whole(place: Place, name: str) -> bool:
    digest = hashlib.sha256()
    async for chunk in place.read(name):
        digest.update(chunk)
    return digest.hexdigest() == sha256_of(name)
