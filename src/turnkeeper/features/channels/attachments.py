"""What comes with a message: a voice note becomes words, an image goes to the model, and a file to the workspace."""

import asyncio
import base64
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from turnkeeper.features.channels.adapters.protocol import Attachment, ChannelError, Platform
from turnkeeper.features.channels.voice import Voice
from turnkeeper.system.threads import in_thread

_FOLDER = "inbox"
_FETCH_SECONDS = 120
_LARGEST_IMAGE = 3_700_000  # bytes; in base64 it stays under the 5 MB that providers take
_IMAGES = {rb"\x89PNG\r\n": "png", rb"\xff\xd8\xff": "jpeg", rb"GIF8[79]a": "gif", rb"(?s)RIFF....WEBP": "webp"}


class Unpacked(Struct, frozen=True):
    transcripts: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # which tell the model where files are


class Unpacker:
    def __init__(self, platform: Platform, voice: Voice, most_bytes: int) -> None:
        self._platform, self._voice, self._most_bytes = platform, voice, most_bytes

    async def unpack(self, key: str, attachments: Sequence[Attachment], workspace: Path) -> Unpacked:
        """The sender's own. Raises ChannelError, worded for the sender: half a message is not acted on."""
        taken = []
        for place, attachment in enumerate(attachments):
            try:
                taken.append(await self.take(f"{key} {place}", attachment, workspace, whose="The user attached"))
            except ChannelError as error:
                what = (
                    "voice note could not be transcribed"
                    if attachment.is_voice
                    else f"file `{_safe_name(attachment.name)}` could not be taken"
                )
                raise ChannelError(
                    f"Your {what}: {str(error).rstrip('.')}. Nothing was done with the message."
                ) from error
        return Unpacked(
            transcripts=tuple(text for one in taken for text in one.transcripts),
            images=tuple(image for one in taken for image in one.images),
            notes=tuple(note for one in taken for note in one.notes),
        )

    async def take(self, key: str, attachment: Attachment, workspace: Path, *, whose: str) -> Unpacked:
        """The same key gives the same name, so taking it again after a crash adds no file. Raises ChannelError."""
        data = await self._fetch(attachment)
        if attachment.is_voice:
            name = re.sub(r"\.(oga|opus)$", ".ogg", _safe_name(attachment.name or "voice.ogg"))
            return Unpacked(transcripts=(await self._voice.transcribe(data, name),))
        if image := _as_image(data):
            return Unpacked(images=(image,))
        name = f"{hashlib.sha256(key.encode()).hexdigest()[:8]}-{_safe_name(attachment.name)}"
        await in_thread(_save, workspace, name, data)
        return Unpacked(notes=(f"[{whose} a file, saved as {_FOLDER}/{name}]",))

    async def _fetch(self, attachment: Attachment) -> bytes:
        if (attachment.size or 0) <= self._most_bytes:
            try:
                data = await asyncio.wait_for(self._platform.fetch(attachment, self._most_bytes), _FETCH_SECONDS)
            except TimeoutError:
                raise ChannelError("the download took too long") from None
            if len(data) <= self._most_bytes:
                return data
        raise ChannelError(f"it is over the limit of {self._most_bytes / 1e6:g} MB")


def _as_image(data: bytes) -> str | None:
    """By its content, since a provider refuses the whole conversation over one image that is not what it claims."""
    for signature, kind in _IMAGES.items() if len(data) <= _LARGEST_IMAGE else ():
        if re.match(signature, data):
            return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return None


def _safe_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1]).strip("._-")
    return plain[-50:] or "file"


def _save(workspace: Path, name: str, data: bytes) -> None:
    """Through no link: a sandboxed command may have left one there, pointing outside."""
    try:
        (workspace / _FOLDER).mkdir(exist_ok=True)
        folder = os.open(workspace / _FOLDER, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(name, flags, 0o600, dir_fd=folder), "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        finally:
            os.close(folder)
    except OSError as error:
        raise ChannelError(f"it cannot be saved in the workspace ({error.strerror})") from error
