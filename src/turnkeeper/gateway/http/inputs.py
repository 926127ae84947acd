"""A request's body and query as typed values, or a 4xx that says what is wrong with them."""

import json
import re
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from turnkeeper.core.errors import InvalidInputError, NotFoundError
from turnkeeper.core.text import clean, one_line
from turnkeeper.core.turns import Turn
from turnkeeper.gateway.http.errors import ApiError
from turnkeeper.models.payloads import storable
from turnkeeper.service.records import Records
from turnkeeper.store.filters import TurnFilter
from turnkeeper.system.threads import in_thread

T = TypeVar("T")
MOST_BYTES = 10_000_000
BROKEN_BODY = "The body broke off, or is not in the encoding that its headers name."
_LARGE = 1_000_000  # bytes. In a thread, the passes over such a body let the event loop run between them
Whole = Annotated[int, Meta(ge=1, le=10**9)]
KEY_HEADER = {"Idempotency-Key": "The request takes effect once, however often it is sent with this key"}
KEY_STATUSES = {200: "What this key has made already", 409: "The key came with another body"}


class Input(Struct, frozen=True, forbid_unknown_fields=True):
    """A body or a query. Unknown fields are refused, so that a misspelled field is not silently ignored."""


User = Annotated[str, Meta(description="For an admin: the user to act for")] | None


class ForUser(Input, frozen=True):
    user: User = None


class Paging(Input, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    after: Annotated[str, Meta(description="The `next` of the page before")] | None = None


class UserPaging(Paging, frozen=True):
    user: User = None


class Page(Struct, Generic[T], frozen=True):
    data: list[T]
    next: str | None


def numbered_page(found: list[T], rest: int | None) -> Page[T]:
    return Page(found, None if rest is None else str(rest))


def given_fields(body: Input) -> dict[str, Any]:
    return {key: value for key, value in msgspec.structs.asdict(body).items() if value is not msgspec.UNSET}


def bad_cursor() -> InvalidInputError:
    return InvalidInputError("`after` is not the `next` of an earlier page of this list.")


def numeric_cursor(after: str | None) -> int | None:
    if after is not None and not (after.isascii() and after.isdecimal() and len(after) < 18):
        raise bad_cursor()
    return None if after is None else int(after)


async def read_body(request: web.Request, shape: type[T], most_bytes: int) -> T:
    chunks, size = list[bytes](), 0
    try:
        while max(size, request.content_length or 0) <= most_bytes and (chunk := await request.content.read(1 << 20)):
            chunks.append(chunk)
            size += len(chunk)
    except web.RequestPayloadError:
        raise InvalidInputError(BROKEN_BODY) from None
    if max(size, request.content_length or 0) > most_bytes:
        message = f"The body is over {most_bytes // 10**6} MB. Upload large content to /v1/files, and give its id."
        raise ApiError(413, "too_large", message)
    try:
        if size < _LARGE:
            return _decoded(b"".join(chunks), shape)
        return await in_thread(lambda: _decoded(b"".join(chunks), shape))
    except RecursionError:
        raise InvalidInputError("The body is nested too deeply.") from None
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"Invalid body: {_describe(error)}.{_options(error, shape)}") from None
    except ValueError as error:
        raise InvalidInputError(f"The body is not JSON in UTF-8: {_describe(error)}.") from None


def _decoded(data: bytes, shape: type[T]) -> T:
    """JSON allows NUL and lone surrogates, but databases do not. A body that holds them takes a slower path."""
    if data.startswith(b"{") and b"\\u0000" not in data:
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError:
            if b"\\ud" not in data and b"\\uD" not in data:
                raise
    return msgspec.convert(storable(json.loads(data)), shape)


def read_query(request: web.Request, shape: type[T]) -> T:
    for name, text in request.query.items():
        if text != request.query[name]:
            raise InvalidInputError(f"Invalid query: `{one_line(name, 40)}` is given twice, and takes one value.")
    try:
        return msgspec.convert({clean(name): clean(text) for name, text in request.query.items()}, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"Invalid query: {_describe(error)}.{_options(error, shape)}") from None


def _options(error: msgspec.ValidationError, shape: type) -> str:
    if not (wrong := re.fullmatch(r"(?s)Invalid enum value .* - at `\$\.(\w+)`", str(error))):
        return ""
    annotation = next(field.type for field in msgspec.structs.fields(shape) if field.encode_name == wrong[1])
    values = re.findall(r'"enum": \[(.*?)\]', json.dumps(msgspec.json.schema(annotation)))
    return f" Use one of {', '.join(values)}."


def _describe(error: Exception) -> str:
    return one_line(str(error).replace("`$.", "`"), 300)


def idempotency_key(request: web.Request) -> str | None:
    return clean(request.headers.get("Idempotency-Key", "")).strip() or None


async def page_of_turns(records: Records, wanted: TurnFilter, paging: Paging) -> Page[Turn]:
    after = paging.after or None
    cursor = after if after and not after.isdecimal() else numeric_cursor(after)
    try:
        return numbered_page(*await records.page_of_turns(wanted, paging.limit, cursor))
    except NotFoundError:
        raise bad_cursor() from None
