"""Uploads and sent files, as one principal may reach them."""

import contextlib
import os
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path

from turnkeeper.config.home import Home
from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.files import File, plain_name, safe_name
from turnkeeper.media import kinds
from turnkeeper.runtime.intake import Intake
from turnkeeper.service.principal import Principal
from turnkeeper.store import files
from turnkeeper.store.blobs.blobs import Blobs
from turnkeeper.store.blobs.rows import sha256_of
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.store.files import StoredFile
from turnkeeper.store.ids import new_id
from turnkeeper.system.clock import Clock
from turnkeeper.system.saving import has_content, save_anew
from turnkeeper.system.threads import in_thread

_OUTBOX = "outbox"


class Files:
    def __init__(self, home: Home, blobs: Blobs, clock: Clock, principal: Principal) -> None:
        self.spool = blobs.spool
        self._home, self._blobs, self._store, self._clock, self._who = home, blobs, blobs.store, clock, principal

    @contextlib.asynccontextmanager
    async def intake(self) -> AsyncIterator[Intake]:
        """For the files of one message, which has to be admitted before the block ends."""
        async with self._blobs.hold(self._who.user) as hold:
            yield Intake(self._blobs, hold, self._to_attach)

    async def upload(self, content: Spool, filename: str, purpose: str, seconds: float | None = None) -> StoredFile:
        now, name = self._clock.now(), plain_name(filename)
        file = File(new_id("file", now), name, kinds.media_type(content.head, name), content.size)
        async with self._blobs.hold(self._who.user) as hold:
            stored = StoredFile(
                file, (await hold.put(content)).name, purpose, self._who.user, now, seconds and now + seconds
            )
            await self._store.write(files.add, stored)
        return await self.get(file.id)

    async def get(self, file: str) -> StoredFile:
        """Raises NotFoundError, also for another user's file."""
        return await self._store.read(files.get, file, self._who.scope, self._clock.now())

    async def uploads(
        self, purpose: str | None, after: str | None, limit: int, *, is_ascending: bool
    ) -> list[StoredFile]:
        scope, now = self._who.scope, self._clock.now()
        return await self._store.read(files.uploads, scope, purpose, after, limit, is_ascending=is_ascending, now=now)

    def content(self, file: StoredFile) -> AsyncGenerator[bytes, None]:
        return self._blobs.chunks(file.blob)

    async def delete(self, file: str) -> None:
        await self._store.write(files.delete, file, self._who.scope, self._clock.now())
        await self._blobs.sweep()

    async def of_answer_on_disk(self, file: str, workspace: Path) -> Path:
        """The path of the agent's own copy if that is still as it was sent, or else of a new one in the workspace."""
        stored = await self.get(file)
        is_unchanged = await in_thread(has_content, stored.path, stored.file.bytes, sha256_of(stored.blob))
        if is_unchanged:
            return Path(stored.path)
        return await self.on_disk(file, await in_thread(workspace.resolve) / _OUTBOX)

    async def on_disk(self, file: str, folder: Path) -> Path:
        """Save a file in a folder, whose links are resolved, and return its path. Nothing is overwritten."""
        stored = await self.get(file)
        content = stored.file.bytes, sha256_of(stored.blob)
        try:
            async with self._blobs.opened(stored.blob) as source:
                return Path(
                    await in_thread(save_anew, os.fspath(folder), safe_name(stored.file.filename), source, *content)
                )
        except OSError as error:
            raise InvalidInputError(f"{stored.file.filename} cannot be saved in {folder}: {error.strerror}.") from None

    async def _to_attach(self, file: str) -> StoredFile:
        """An admin who acts for a user may also attach an admin's upload, but not a third user's file."""
        if self._who.is_admin and self._who.is_scoped:
            found = await self._store.read(files.get, file, None, self._clock.now())
            if found.turn is None and self._home.users.is_admin(found.user):
                return found
        return await self.get(file)
