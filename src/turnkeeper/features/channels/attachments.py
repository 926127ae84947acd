"""A message's attachments. Each is stored for the workspace, an image is also shown, and a voice note transcribed."""

import asyncio
import contextlib
import hashlib
import logging
import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.config.users import QUOTED, inbox_path
from turnkeeper.core import files
from turnkeeper.core.backoff import backoff
from turnkeeper.core.errors import DamageError, StoreError, TooLargeError
from turnkeeper.core.files import Image, safe_name
from turnkeeper.delivery.transport import transfer_seconds
from turnkeeper.features.channels.adapters.protocol import Attachment, ChannelError, Platform
from turnkeeper.features.channels.voice import Voice
from turnkeeper.media import kinds
from turnkeeper.runtime.intake import Intake
from turnkeeper.store.blobs.spool import Spool

log = logging.getLogger(__name__)
T = TypeVar("T")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
_QUIET_FAILURES = 2  # the chat does not hear of an outage that is over by then


class Unpacked(Struct, frozen=True):
    """One attachment as the model gets it."""

    file: files.Attachment
    transcript: str = ""
    image: Image | None = None
    problem: str = ""  # why an image cannot be shown, as a clause

    @property
    def is_image(self) -> bool:
        return kinds.is_image(self.file.media_type)

    def note(self, opening: str) -> str:
        """Say where the file is saved, after an opening such as "It has"."""
        kind = "a voice note" if self.transcript else "an image" if self.is_image else "a file"
        unshown = f". It is not shown here, because {self.problem}" if self.problem else ""
        return f"[{opening} {kind}, saved as {self.file.path}{unshown}]"


class Unpacker(Struct):
    """Takes in the files of one message. It waits out an outage of the blob store, which is not the sender's fault."""

    _platform: Platform
    _voice: Voice
    _intake: Intake
    _most_bytes: int
    _mark: str  # begins each file's name
    _report_outage: Callable[[], Awaitable[None]]
    _has_reported: bool = False

    async def take_own(self, key: str, attachment: Attachment) -> Unpacked:
        """Take one of the sender's own files. Raises ChannelError for the sender, as half a message is not acted on."""
        try:
            return await self._take(self._mark, key, attachment)
        except ChannelError as error:
            name, cause = safe_name(attachment.name), str(error).rstrip(".")
            is_voice = self._is_voice(attachment)
            what = "voice note could not be transcribed" if is_voice else f"file `{name}` could not be taken"
            raise ChannelError(f"Your {what}: {cause}. Nothing was done with the message.") from error

    async def take_quoted(self, key: str, attachment: Attachment) -> Unpacked:
        """Raises ChannelError."""
        return await self._take(self._mark and self._mark + QUOTED, key, attachment)

    async def _take(self, mark: str, key: str, attachment: Attachment) -> Unpacked:
        """The file's name comes from `key`, so a retry adds no copy."""
        with await self._outlasting(lambda: self._download(attachment)) as content:
            taken = await self._outlasting(lambda: self._intake.take(content, _name_of(attachment, content)))
            file = replace(taken, path=inbox_path(hashlib.sha256(key.encode()).hexdigest(), taken.filename, mark))
            if self._is_voice(attachment):
                name = re.sub(r"\.(oga|opus)$", ".ogg", safe_name(taken.filename))
                return Unpacked(file, await self._voice.transcribe(content, name))
        shown = await self._outlasting(lambda: self._intake.shown(file))
        return Unpacked(file, image=shown.image, problem=shown.problem)

    def _is_voice(self, attachment: Attachment) -> bool:
        return attachment.is_voice and (self._voice.is_set_up or not attachment.may_be_music)

    async def _download(self, attachment: Attachment) -> Spool:
        """The caller closes the spool."""
        with contextlib.ExitStack() as on_failure:
            content = on_failure.enter_context(self._intake.spool(self._most_bytes))
            try:
                content.check_room_for(attachment.size or 0)
                async with asyncio.timeout(transfer_seconds(attachment.size or self._most_bytes)):
                    await self._platform.fetch(attachment, content)
            except TimeoutError:
                raise ChannelError("the download took too long") from None
            except TooLargeError as error:
                raise ChannelError(str(error)) from None
            on_failure.pop_all()
        return content

    async def _outlasting(self, attempt: Callable[[], Awaitable[T]]) -> T:
        failures = 0
        while True:
            try:
                return await attempt()
            except DamageError:
                raise
            except StoreError as error:
                if not failures:
                    log.warning("%s A chat message is held until its files can be stored.", error)
            failures += 1
            if failures > _QUIET_FAILURES and not self._has_reported:
                with contextlib.suppress(StoreError):  # The database may be down too.
                    await self._report_outage()
                    self._has_reported = True
            await asyncio.sleep(backoff(failures, first=_FIRST_PAUSE, longest=_LONGEST_PAUSE))


def _name_of(attachment: Attachment, content: Spool) -> str:
    """Empty if the file has no name and its first bytes show its type, since the intake then names it."""
    if attachment.name or kinds.media_type(content.head, "") != kinds.UNKNOWN:
        return attachment.name
    extension = "" if attachment.media_type == kinds.UNKNOWN else kinds.extension_of(attachment.media_type)
    return f"voice{extension or '.ogg'}" if attachment.is_voice else f"file{extension}"
