"""A message's attachments: a voice note is transcribed, an image goes to the model, and a file to the workspace."""

import asyncio
import base64
import hashlib
import os
import re
from pathlib import Path

from msgspec import Struct

from turnkeeper.config.users import INBOX, QUOTED
from turnkeeper.features.channels.adapters.protocol import Attachment, ChannelError, Platform
from turnkeeper.features.channels.voice import Voice
from turnkeeper.system.threads import in_thread

_FETCH_SECONDS = 120
_LARGEST_IMAGE = 3_700_000  # bytes; in base64 it stays under the 5 MB that providers take
_IMAGES = {rb"\x89PNG\r\n": "png", rb"\xff\xd8\xff": "jpeg", rb"GIF8[79]a": "gif", rb"(?s)RIFF....WEBP": "webp"}


class Unpacked(Struct, frozen=True):
    """One attachment as the model gets it. Exactly one field is set."""

    transcript: str = ""
    image: str = ""
    note: str = ""  # says where the file was saved


class Unpacker:
    def __init__(self, platform: Platform, voice: Voice, workspace: Path, most_bytes: int, mark: str) -> None:
        self._mark = mark  # begins each file's name
        self._platform, self._voice, self._workspace, self._most_bytes = platform, voice, workspace, most_bytes

    async def take_own(self, key: str, attachment: Attachment) -> Unpacked:
        """Take one of the sender's own files. Raises ChannelError for the sender, as half a message is not acted on."""
        try:
            return await self.take(key, attachment, is_own=True)
        except ChannelError as error:
            name, cause = _safe_name(attachment.name), str(error).rstrip(".")
            what = "voice note could not be transcribed" if attachment.is_voice else f"file `{name}` could not be taken"
            raise ChannelError(f"Your {what}: {cause}. Nothing was done with the message.") from error

    async def take(self, key: str, attachment: Attachment, *, is_own: bool = False) -> Unpacked:
        """Fetch and convert one file. Its name comes from `key`, so a retry adds no copy. Raises ChannelError."""
        data = await self._fetch(attachment)
        if attachment.is_voice:
            name = re.sub(r"\.(oga|opus)$", ".ogg", _safe_name(attachment.name or "voice.ogg"))
            return Unpacked(transcript=await self._voice.transcribe(data, name))
        if image := _as_image(data):
            return Unpacked(image=image)
        mark, whose = (self._mark, "The user attached") if is_own else (self._mark and self._mark + QUOTED, "It has")
        name = f"{mark}{hashlib.sha256(key.encode()).hexdigest()[:8]}-{_safe_name(attachment.name)}"
        await in_thread(_save, self._workspace, name, data)
        return Unpacked(note=f"[{whose} a file, saved as {INBOX}/{name}]")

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
    """Return a data URL if the bytes are an image. Names are not trusted: one false image fails the whole request."""
    for signature, kind in _IMAGES.items() if len(data) <= _LARGEST_IMAGE else ():
        if re.match(signature, data):
            return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return None


def _safe_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1]).strip("._-")
    return plain[-50:] or "file"


def _save(workspace: Path, name: str, data: bytes) -> None:
    """Write the file without following links, since a sandboxed command may have left one that points outside."""
    try:
        (workspace / INBOX).mkdir(parents=True, exist_ok=True)
        folder = os.open(workspace / INBOX, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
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
