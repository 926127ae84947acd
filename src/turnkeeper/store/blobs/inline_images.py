"""Moving the images that earlier formats kept in the journal, as data URLs, into blobs.

An entry is edited as the JSON that is stored. All else in it stays as it is, so a sealed secret needs no key.
A data URL that has not moved still reaches the model, so nothing waits for this.
"""

import asyncio
import binascii
import logging
import re
from collections.abc import Callable

from msgspec import Raw, Struct, json

from turnkeeper.core.errors import BlobGoneError, DamageError, StoreError
from turnkeeper.core.files import Image
from turnkeeper.store.blobs import rows
from turnkeeper.store.blobs.blobs import Blobs
from turnkeeper.store.blobs.spool import CHUNK
from turnkeeper.store.condition import UNREADABLE
from turnkeeper.store.protocol import Db
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)
_RETRY_SECONDS = 60
_GRACE_SECONDS = 2
_HEADER = r"data:(image/[\w.+;=-]{1,100}?);base64,"


class _Key(Struct, frozen=True):
    turn: int
    seq: int


class _Listed(Struct, frozen=True):
    body: str
    person: str


class Migration:
    """Runs in the background from the moment that it is made. Any number of processes may run one at once."""

    def __init__(self, blobs: Blobs, *, is_gateway: bool) -> None:
        self._is_gateway = is_gateway
        self._task = asyncio.create_task(self._run(blobs))

    async def stop(self) -> None:
        """A command gives it a moment more, since a home that runs only short commands would never get on otherwise."""
        await asyncio.wait([self._task], timeout=0 if self._is_gateway else _GRACE_SECONDS)
        while self._task.cancel():  # The first cancellation leaves it time to clean up.
            await asyncio.wait([self._task], timeout=_GRACE_SECONDS)

    async def _run(self, blobs: Blobs) -> None:
        while True:
            try:
                await move_all(blobs)
                return
            except StoreError as error:
                log.warning("The images of earlier turns will be moved out of the journal later. %s", error)
            except Exception:
                log.exception("The images of earlier turns were not moved out of the journal")
                return
            if not self._is_gateway:
                return
            await asyncio.sleep(_RETRY_SECONDS)


async def move_all(blobs: Blobs) -> None:
    """Raises StoreError during an outage."""
    key: _Key | None = _Key(0, 0)
    while key := key and await blobs.store.read(_next, key):
        try:
            while not await _move(blobs, key):
                pass
        except DamageError:  # It has been reported, and the other entries may be whole.
            continue


async def _move(blobs: Blobs, key: _Key) -> bool:
    """Returns False if the entry has changed meanwhile, as it does when a user's words in it are erased."""
    if (listed := await blobs.store.read(_listed, key)) is None:
        return True
    moved: dict[bytes, Image] = {}
    async with blobs.hold(listed.person) as hold:
        for url in await in_thread(_images_in, listed.body):
            if url not in moved and (decoded := await in_thread(_decoded, url)):
                blob = await hold.put(decoded[1])
                moved[url] = Image(blob.name, decoded[0], blob.bytes)
        body = await in_thread(_with_images, listed.body, lambda url: moved.get(bytes(url), url)) if moved else None
        return await blobs.store.write(_replace, key, listed.body, body, [image.blob for image in moved.values()])


async def _next(db: Db, after: _Key) -> _Key | None:
    query = "SELECT turn, seq FROM inline_images WHERE (turn, seq) > ($at.turn, $at.seq) ORDER BY turn, seq LIMIT 1"
    return next((row.into(_Key) for row in await db.run(query, at=after)), None)


async def _listed(db: Db, key: _Key) -> _Listed | None:
    query = """SELECT body, person FROM inline_images JOIN entries USING (turn, seq) JOIN turns ON n = turn
               WHERE turn = $at.turn AND inline_images.seq = $at.seq"""
    return next((row.into(_Listed) for row in await db.run(query, at=key)), None)


async def _replace(db: Db, key: _Key, old: str, new: str | None, names: list[str]) -> bool:
    is_it = "turn = $at.turn AND seq = $at.seq"
    if session := await db.value("SELECT session FROM turns WHERE n = $at.turn", at=key):
        await db.lock(session)
    if not await db.run(f"SELECT 1 FROM inline_images WHERE {is_it}", at=key):
        return True  # Another process was first, or the turn has been deleted.
    if new:
        query = f"UPDATE entries SET body = $new WHERE {is_it} AND body = $old"
        if not await db.count_changed(query, at=key, old=old, new=new):
            return False
        if not await rows.keep_for_turn(db, key.turn, names):
            raise BlobGoneError
    await db.run(f"DELETE FROM inline_images WHERE {is_it}", at=key)
    return True


def _images_in(body: str) -> list[bytes]:
    """Returns each image as JSON. An entry that cannot be read has none, and is left for `doctor` to report."""
    found: list[bytes] = []
    try:
        _with_images(body, lambda image: found.append(bytes(image)))
    except UNREADABLE:
        return []
    return found


def _with_images(body: str, change: Callable[[Raw], object]) -> str:
    def changed(stored: Raw) -> object:
        message = json.decode(stored, type=dict[str, Raw])
        if "images" not in message:
            return stored
        return {**message, "images": list(map(change, json.decode(message["images"], type=list[Raw])))}

    stored = json.decode(body, type=dict[str, Raw])
    entry: dict[str, object] = dict(stored)
    if "message" in stored:
        entry["message"] = changed(stored["message"])
    for field in stored.keys() & {"earlier", "kept"}:
        entry[field] = list(map(changed, json.decode(stored[field], type=list[Raw])))
    return json.encode(entry).decode()


def _decoded(image: bytes) -> tuple[str, bytes] | None:
    """Returns a data URL's media type and bytes. One that holds a sealed secret is not valid base64, so it stays."""
    if not (image.startswith(b'"data:') and (header := re.match(_HEADER, url := json.decode(image), re.ASCII))):
        return None
    text = url[header.end() :].replace("\n", "").replace("\r", "")
    if not text or text.find("=", 0, len(text) - 2) >= 0:
        return None
    try:  # A piece at a time, since decoding holds the interpreter lock.
        pieces = [binascii.a2b_base64(text[at : at + CHUNK], strict_mode=True) for at in range(0, len(text), CHUNK)]
    except ValueError:
        return None
    return header[1], b"".join(pieces)
