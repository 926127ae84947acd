"""Putting the blobs that a snapshot lists into the archive, wherever the store keeps them."""

import contextlib
import math
import tarfile
from pathlib import Path

from turnkeeper.config.home import BLOBS_FOLDER
from turnkeeper.features.backup import members, stores
from turnkeeper.features.backup.secrets import Redactor
from turnkeeper.store.blobs.places import Folder, Place
from turnkeeper.store.blobs.rows import PlaceName, sha256_of
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.store.sqlite import snapshot


async def add(archive: tarfile.TarFile, home: Path, url: str, copy: Path, redactor: Redactor | None) -> dict[str, str]:
    """Returns the blobs that were left out, each with the reason. Raises StoreError during an outage.

    A blob waits beside the snapshot until it has been checked, since nothing can be taken out of an archive again.
    """
    listed, left_out = snapshot.kept_blobs(copy), dict[str, str]()
    async with contextlib.AsyncExitStack() as stack:
        places = {name: await _open(name, home, url, stack) for name in {blob.place for blob, _ in listed}}
        for blob, was_left_out in listed:
            with Spool(copy.parent, math.inf) as spool:
                async with contextlib.aclosing(places[blob.place].read(blob.name)) as chunks:
                    async for chunk in chunks:
                        await spool.add(chunk)
                if spool.sha256 != sha256_of(blob.name):
                    why = "was deleted during the backup, or is missing or corrupt"
                    left_out[blob.name] = "was left out of an earlier backup" if was_left_out else why
                elif objection := redactor and redactor.objection_to(spool.rewound()):
                    left_out[blob.name] = objection
                else:
                    members.add_file(archive, f"{BLOBS_FOLDER}/{blob.name}", spool.rewound(), spool.size, 0o600)
    if len(left_out) < len(listed):
        members.add_folder(archive, BLOBS_FOLDER, 0o700)
    return left_out


async def _open(name: PlaceName, home: Path, url: str, stack: contextlib.AsyncExitStack) -> Place:
    match name:
        case "disk":
            return Folder(home / BLOBS_FOLDER)
        case "bucket":
            return stores.bucket_of(home)
        case "database":
            from turnkeeper.store.postgres.copying import chunks_of
            from turnkeeper.store.postgres.database import Database

            return await stack.enter_async_context(chunks_of(Database(url)))
