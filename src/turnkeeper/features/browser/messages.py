"""What Turnkeeper and a browser's worker process send each other."""

import asyncio
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

M = TypeVar("M", bound=Struct)
Changes = dict[str, str | None]  # to the records of a profile; None deletes a record
COOKIE = "cookie "  # begins the key of a cookie's record. The other records hold the storage of an origin
DOWNLOADS = "downloads"  # in the worker's folder
UPLOAD = "upload-"  # begins the name of the folder, in the worker's, that holds the copy of one upload
_LONGEST = 32_000_000


class Navigate(Struct, frozen=True, tag=True):
    url: str


class Click(Struct, frozen=True, tag=True):
    ref: int
    files: tuple[str, ...] = ()  # for the file chooser that the click opens


class Type(Struct, frozen=True, tag=True):
    ref: int
    text: str


class Press(Struct, frozen=True, tag=True):
    key: str


class Scroll(Struct, frozen=True, tag=True):
    direction: Literal["up", "down"]


class Back(Struct, frozen=True, tag=True):
    pass


class Snapshot(Struct, frozen=True, tag=True):
    full: bool = False
    offset: int = 0


class Screenshot(Struct, frozen=True, tag=True):
    pass


class Close(Struct, frozen=True, tag=True):
    pass


Action = Navigate | Click | Type | Press | Scroll | Back | Snapshot | Screenshot


class Start(Struct, frozen=True):
    executable: str
    seconds: float
    max_file_bytes: int
    profile: dict[str, str]


class Request(Struct, frozen=True):
    action: Action | Close
    next_ref: int = 0  # no smaller number may be given to an element
    cookies: Changes = {}  # what other sessions have changed


class Download(Struct, frozen=True):
    file: str  # in `DOWNLOADS`
    name: str  # as the site suggests it


class Reply(Struct):
    heading: str = ""
    snapshot: str = ""
    screenshot: bytes = b""
    notes: list[str] = []
    downloads: list[Download] = []
    error: str = ""  # the action failed, and the browser can go on
    broken: str = ""  # the browser cannot go on, and may have done a part of the action
    next_ref: int = 0
    changes: Changes = {}


def changes_between(old: dict[str, str], new: dict[str, str]) -> Changes:
    return {key: new.get(key) for key in old | new if old.get(key) != new.get(key)}


def changed(records: dict[str, str], changes: Changes) -> dict[str, str]:
    """Apply the changes. The changed records come last."""
    kept = {key: value for key, value in records.items() if key not in changes}
    return kept | {key: value for key, value in changes.items() if value is not None}


def cookies_in(records: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in records.items() if key.startswith(COOKIE)}


async def send(writer: asyncio.StreamWriter, message: Struct) -> None:
    data = msgspec.msgpack.encode(message)
    writer.write(len(data).to_bytes(4) + data)
    await writer.drain()


async def receive(reader: asyncio.StreamReader, kind: type[M]) -> M:
    """Raises EOFError if the other process has ended, and ValueError for what is no such message."""
    if (size := int.from_bytes(await reader.readexactly(4))) > _LONGEST:
        raise ValueError("the message is too long")
    return msgspec.msgpack.decode(await reader.readexactly(size), type=kind)
