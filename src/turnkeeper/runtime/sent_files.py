"""Storing a file that a turn sends."""

from turnkeeper.core.files import File, plain_name
from turnkeeper.media import kinds
from turnkeeper.runtime.shared import SharedState
from turnkeeper.store import files, keys
from turnkeeper.store.blobs.spool import Spool


async def store_sent(shared: SharedState, turn: str, user: str, content: Spool, filename: str, path: str = "") -> File:
    """The same bytes under the same name are one file, however often a turn sends them."""
    name = plain_name(filename)
    kind = kinds.media_type(content.head, name)
    file = File(f"file_{keys.hashed(turn, content.sha256, name)[:21]}", name, kind, content.size)
    async with shared.blobs.hold(user) as hold:
        blob = await hold.put(content)
        stored = files.StoredFile(file, blob.name, files.SENT, user, shared.clock.now(), turn=turn, path=path)
        await shared.store.write(files.add, stored)
    return file
