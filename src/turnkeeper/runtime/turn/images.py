"""A turn's images: stored when a tool returns them, and in memory only for as long as a request needs them."""

import asyncio
import base64
from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.errors import BlobGoneError, DamageError, NotFoundError, StoreError
from turnkeeper.core.files import Image, Picture
from turnkeeper.core.messages import Assistant, Message, images_of
from turnkeeper.core.text import count
from turnkeeper.runtime.intake import store_picture
from turnkeeper.store import lookups
from turnkeeper.store.blobs import rows
from turnkeeper.store.blobs.blobs import Blobs
from turnkeeper.store.protocol import Db

_MOST_IN_A_RESULT = 10
_LOST = "\n[An image is left out here: its stored copy is missing or damaged.]"


async def stored(
    blobs: Blobs, turn: str, user: str, returned: Sequence[Picture | bytes]
) -> tuple[tuple[Image, ...], list[str]]:
    """Return a result's images, and a note for each that cannot be shown. The call has run, so nothing raises."""
    from turnkeeper.media.errors import UnreadableError
    from turnkeeper.media.pictures import fit

    images, notes = list[Image](), list[str]()
    async with blobs.hold(user) as hold:
        for number, one in enumerate(returned[:_MOST_IN_A_RESULT], 1):
            try:
                image = await store_picture(hold, one if isinstance(one, Picture) else await fit(one))
                await blobs.store.write(_keep, turn, image)
                images.append(image)
            except (UnreadableError, StoreError, NotFoundError) as error:  # A replaced runner's turn may be deleted.
                notes.append(f"[Image {number} cannot be shown: {str(error).rstrip('.')}.]")
    if more := len(returned[_MOST_IN_A_RESULT:]):
        notes.append(f"[Left out: {count(more, 'more image')}. A result shows {_MOST_IN_A_RESULT} at most.]")
    return tuple(images), notes


async def _keep(db: Db, turn: str, image: Image) -> None:
    if not await rows.keep_for_turn(db, await lookups.number(db, turn), [image.blob]):
        raise BlobGoneError


async def inlined(blobs: Blobs, messages: Sequence[Message]) -> list[Message]:
    """Return the messages with a data URL for each stored image. One that is lost must not end the session."""
    wanted = list(dict.fromkeys(one for message in messages for one in images_of(message) if isinstance(one, Image)))
    urls = dict(zip(wanted, await asyncio.gather(*(_data_url(blobs, one) for one in wanted)), strict=True))

    def filled(message: Message) -> Message:
        if isinstance(message, Assistant) or not message.images:
            return message
        found = [one if isinstance(one, str) else urls[one] for one in message.images]
        return replace(message, text=message.text + _LOST * found.count(None), images=tuple(filter(None, found)))

    return list(map(filled, messages))


async def _data_url(blobs: Blobs, image: Image) -> str | None:
    try:
        data = await blobs.read(image.blob)
    except DamageError:
        return None
    return f"data:{image.media_type};base64,{base64.b64encode(data).decode()}"
