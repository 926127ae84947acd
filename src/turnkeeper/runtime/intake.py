"""Taking in the files of a message: each becomes a blob with a path in the workspace, and an image is fitted too."""

import asyncio
import binascii
import os
import stat
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.config.users import inbox_path
from turnkeeper.core.errors import InvalidInputError, TooLargeError
from turnkeeper.core.files import MOST_IMAGES, Attachment, Image, Picture, plain_name, shown_size
from turnkeeper.core.messages import Message, User
from turnkeeper.core.text import one_line
from turnkeeper.media import kinds
from turnkeeper.store import files
from turnkeeper.store.blobs import rows
from turnkeeper.store.blobs.blobs import Blobs, Hold
from turnkeeper.store.blobs.spool import CHUNK, Spool
from turnkeeper.store.files import StoredFile
from turnkeeper.system.threads import in_thread

M = TypeVar("M", bound=Message)
MOST_FILES = 500  # in one request, with its history


class Shown(Struct, frozen=True):
    """An attachment as a model can see it. Both fields are empty for a file that is no image."""

    image: Image | None = None
    problem: str = ""  # why an image cannot be shown, as a clause


class Intake:
    """Each method raises InvalidInputError that names the file, or StoreError."""

    def __init__(self, blobs: Blobs, hold: Hold, find: Callable[[str], Awaitable[StoredFile]]) -> None:
        self.spool = blobs.spool
        self._blobs, self._hold, self._find = blobs, hold, find

    async def take(self, content: Spool, filename: str) -> Attachment:
        """A file without a name is named for its type."""
        kind = kinds.media_type(content.head, filename)
        name = plain_name(filename or ("image" if kinds.is_image(kind) else "file") + kinds.extension_of(kind))
        return _attachment((await self._hold.put(content)).name, name, kind, content.size)

    async def take_stored(self, file: str) -> Attachment:
        """Raises NotFoundError."""
        found = await self._find(file)
        if not await self._hold.add(found.blob):
            raise files.no_such_file(file)
        return _attachment(found.blob, found.file.filename, found.file.media_type, found.file.bytes)

    async def take_path(self, path: Path, workspace: Path) -> Attachment:
        """A file that is in the workspace already is not copied, so that the agent works on the user's own."""
        try:
            with self.spool() as spool, os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
                if not stat.S_ISREG((status := os.fstat(source.fileno())).st_mode):
                    raise InvalidInputError(f"{one_line(str(path))} is not a regular file, so it cannot be attached.")
                spool.check_room_for(status.st_size)
                await spool.add_all(source)
                taken = await self.take(spool, path.name)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InvalidInputError(f"{one_line(str(path))} cannot be attached: {cause}.") from None
        except TooLargeError as error:
            raise over_the_limit(str(path), error) from None
        real, root = await in_thread(lambda: (path.resolve(), workspace.resolve()))
        is_there = real.is_relative_to(root) and str(real).isprintable()
        return replace(taken, path=str(real.relative_to(root))) if is_there else taken

    async def take_encoded(self, data: str, filename: str) -> Attachment:
        """`data` is a data URL, or bare base64."""
        start = data.find(",", 0, 500) + 1 if data.startswith("data:") else 0
        declared = data[len("data:") : start].partition(";")[0].partition(",")[0] if start else ""
        try:
            with self.spool() as spool:
                await in_thread(_decode, data, start, spool)
                is_unknown = not filename and kinds.media_type(spool.head, "") == kinds.UNKNOWN
                return await self.take(spool, f"file{kinds.extension_of(declared)}" if is_unknown else filename)
        except ValueError:
            raise InvalidInputError(f"{one_line(filename) or 'A data URL'} is not valid base64.") from None
        except TooLargeError as error:
            raise over_the_limit(filename or "A data URL", error) from None

    async def shown(self, file: Attachment) -> Shown:
        if not kinds.is_image(file.media_type):
            return Shown()
        if known := await self._blobs.store.write(rows.hold_fitted, self._hold.id, file.blob):
            return Shown(known)
        from turnkeeper.media.errors import UnreadableError
        from turnkeeper.media.pictures import fit

        try:
            async with self._blobs.opened(file.blob) as source:
                image = await store_picture(self._hold, await fit(source))
        except UnreadableError as error:
            return Shown(problem=str(error))
        await self._blobs.store.write(rows.set_fitted, file.blob, image)
        return Shown(image)

    async def introduced(self, messages: Sequence[M]) -> list[M]:
        """Give each file its note, and each message the images among its files. Only the newest could be shown."""
        own = [file for message in messages if isinstance(message, User) for file in message.files]
        newest = list(dict.fromkeys([file for file in own if kinds.is_image(file.media_type)][-MOST_IMAGES:]))
        shown: dict[Attachment, Shown] = {}
        # A failure is raised only once the other images are done with the hold.
        outcomes = await asyncio.gather(*map(self.shown, newest), return_exceptions=True)
        for file, outcome in zip(newest, outcomes, strict=True):
            if isinstance(outcome, BaseException):
                raise outcome
            shown[file] = outcome
        return [cast("M", _introduced(one, shown)) if isinstance(one, User) and one.files else one for one in messages]


async def store_picture(hold: Hold, picture: Picture) -> Image:
    return Image((await hold.put(picture.data)).name, picture.media_type, len(picture.data))


def check_count(count: int) -> None:
    if count > MOST_FILES:
        raise InvalidInputError(f"A request takes at most {MOST_FILES} files and images. Send fewer, or an archive.")


def over_the_limit(name: str, error: TooLargeError) -> TooLargeError:
    return TooLargeError(f"{one_line(name)} was not taken: {error}. Send a smaller file, or raise [store] max_file_mb.")


def _attachment(blob: str, name: str, kind: str, size: int) -> Attachment:
    """The path depends only on the content and the name, so a caller that sends its history again finds it there."""
    return Attachment(blob, name, kind, size, inbox_path(rows.sha256_of(blob), name))


def _introduced(message: User, shown: dict[Attachment, Shown]) -> User:
    images, noted = list(message.images), []
    for file in message.files:
        note = f"The user attached a file of {shown_size(file.bytes)}, saved as {file.path}"
        if kinds.is_image(file.media_type):
            one = shown.get(file, Shown(problem="there are too many. Read its file to see it"))
            images += [one.image] if one.image else []
            note = f"The user attached an image, saved as {file.path}"
            note += "" if one.image else f". It is not shown here, because {one.problem}"
        noted.append(replace(file, note=f"[{note}]"))
    return replace(message, images=tuple(images), files=tuple(noted))


def _decode(data: str, start: int, spool: Spool) -> None:
    """A piece at a time, since decoding holds the interpreter lock. Line breaks and missing padding are allowed."""
    rest = ""
    for at in range(start, len(data), CHUNK):
        piece = rest + "".join(data[at : at + CHUNK].split())
        whole = len(piece) - len(piece) % 4
        spool.add_blocking(binascii.a2b_base64(piece[:whole], strict_mode=True))
        rest = piece[whole:]
    spool.add_blocking(binascii.a2b_base64(rest + "=" * (-len(rest) % 4), strict_mode=True))
