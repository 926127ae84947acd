"""An upload's multipart form, read as it arrives."""

from typing import Annotated, Literal

import msgspec
from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError
from msgspec import Meta, field

from turnkeeper.core.errors import InvalidInputError, TooLargeError
from turnkeeper.core.text import clean, one_line
from turnkeeper.gateway.http.inputs import BROKEN_BODY, Input, User
from turnkeeper.runtime.intake import over_the_limit
from turnkeeper.store.blobs.spool import CHUNK, Spool

_LONGEST_FIELD = 8192
_AS_IT_IS = ("", "binary", "8bit", "7bit")
_ROOM_FOR_FIELDS = 65_536
_HOW = "Send multipart/form-data with one `file`, as in: curl -F file=@report.pdf"


class Fields(Input, frozen=True):
    purpose: Annotated[str, Meta(pattern="^[a-z_-]{1,40}$", description="It is only stored")] = "user_data"
    user: User = None
    anchor: Literal["created_at"] = field(default="created_at", name="expires_after[anchor]")
    seconds: Annotated[int, Meta(ge=1, le=10**9)] | None = field(default=None, name="expires_after[seconds]")


class Upload(Fields, frozen=True):
    filename: str = ""


_FIELDS = msgspec.json.schema(Fields)["$defs"]["Fields"]
_FILE = {"file": {"type": "string", "format": "binary"}}
SCHEMA = _FIELDS | {"properties": _FILE | _FIELDS["properties"], "required": ["file"]}


async def read(request: web.Request, content: Spool) -> Upload:
    """Add the form's file to `content`, and return its other fields."""
    if request.content_type != "multipart/form-data":
        raise InvalidInputError(f"The body is not a form. {_HOW}")
    try:
        content.check_room_for((request.content_length or 0) - _ROOM_FOR_FIELDS)
        given = await _parts(request, content)
        filename = given.pop("file").replace("%22", '"')  # as browsers and SDKs write a quotation mark
        return Upload(**msgspec.structs.asdict(msgspec.convert(given, Fields, strict=False)), filename=filename)
    except TooLargeError as error:
        raise over_the_limit("The file", error) from None
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"Invalid form: {one_line(str(error).replace('`$.', '`'), 300)}.") from None
    except (ValueError, LookupError, AssertionError, RuntimeError, HttpProcessingError, web.RequestPayloadError):
        raise InvalidInputError(f"{BROKEN_BODY} {_HOW}") from None


async def _parts(request: web.Request, content: Spool) -> dict[str, str]:
    """The value of `file` is its name."""
    given: dict[str, str] = {}
    async for part in await request.multipart():
        if (
            not isinstance(part, BodyPartReader)
            or part.headers.get("Content-Transfer-Encoding", "").lower() not in _AS_IT_IS
        ):
            raise ValueError
        if (name := clean(part.name or "")) not in SCHEMA["properties"] or name in given:
            raise InvalidInputError(f"The form has `{one_line(name, 40)}` twice, or cannot take it. {_HOW}")
        data = bytearray()
        while not part.at_eof():
            data += await part.read_chunk(CHUNK)
            if name == "file" and (len(data) >= CHUNK or part.at_eof()):
                await content.add(data)
                data = bytearray()
            elif name != "file" and len(data) > _LONGEST_FIELD:
                raise InvalidInputError(f"The form's `{name}` is too long.")
        given[name] = clean(part.filename or "" if name == "file" else data.decode())
    if not given.get("file"):
        raise InvalidInputError(f"The form has no file with a name. {_HOW}")
    return given
