"""`/v1/files`, in the shapes of OpenAI's API."""

import contextlib
import logging
from typing import Annotated, Literal
from urllib.parse import quote

from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import asdict

from turnkeeper.core.errors import StoreError
from turnkeeper.core.files import safe_name
from turnkeeper.features.files import form
from turnkeeper.gateway.http.inputs import ForUser, Input, User
from turnkeeper.gateway.http.routes import Routes, route
from turnkeeper.media import kinds
from turnkeeper.service.service import Service
from turnkeeper.store.files import StoredFile

log = logging.getLogger(__name__)
_NEVER_A_PAGE = {
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "private, no-store",
    "Referrer-Policy": "no-referrer",
}
_INERT = ("audio/", "video/", "text/plain", "text/csv", "application/pdf", "application/zip", "application/vnd.openxml")


class FileObject(Struct, frozen=True, kw_only=True):
    id: str
    object: Literal["file"] = "file"
    filename: str
    media_type: str
    bytes: int
    purpose: str
    status: Literal["processed"] = "processed"
    created_at: Annotated[int, Meta(description="Seconds since the epoch")]
    expires_at: int | None
    user: str
    turn: Annotated[str, Meta(description="The turn that sent it")] | None


class FileList(Struct, frozen=True, kw_only=True):
    object: Literal["list"] = "list"
    data: list[FileObject]
    has_more: bool


class DeletedFile(Struct, frozen=True):
    id: str
    object: Literal["file"] = "file"
    deleted: bool = True


class FileQuery(Input, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100
    after: Annotated[str, Meta(description="The id of the last file of the page before")] | None = None
    order: Literal["asc", "desc"] = "desc"
    purpose: str | None = None
    user: User = None


class FileRoutes(Routes):
    @route("POST", "/v1/files", form=form.SCHEMA)
    async def upload_file(self, service: Service, request: web.Request, query: ForUser) -> FileObject:
        """Store a file, to attach to messages."""
        self.gateway.check_open()
        with self.gateway.api.stream(service.principal), service.files.spool() as content:
            fields = await form.read(request, content)
            files = service.acting_for(query.user).acting_for(fields.user).files
            return _shown(await files.upload(content, fields.filename, fields.purpose, fields.seconds))

    @route("GET", "/v1/files")
    async def list_files(self, service: Service, query: FileQuery) -> FileList:
        """List uploads, newest first."""
        files, limit = service.acting_for(query.user).files, min(query.limit, 1000)
        found = await files.uploads(query.purpose, query.after, limit + 1, is_ascending=query.order == "asc")
        return FileList(data=list(map(_shown, found[:limit])), has_more=len(found) > limit)

    @route("GET", "/v1/files/{file}")
    async def get_file(self, service: Service, file: str) -> FileObject:
        """Describe an upload, or a file that a turn has sent."""
        return _shown(await service.files.get(file))

    @route("GET", "/v1/files/{file}/content", media="*/*", takes_links=True)
    async def download_file(self, service: Service, request: web.Request, file: str) -> web.StreamResponse:
        """Download a file. A signed link needs no key."""
        stored = await service.files.get(file)
        with self.gateway.api.stream(service.principal):
            async with contextlib.aclosing(service.files.content(stored)) as chunks:
                first = await anext(chunks)  # An error up to here can still have a status.
                response = web.StreamResponse(headers=_headers(stored))
                await response.prepare(request)
                try:
                    await response.write(first)
                    async for chunk in chunks:
                        await response.write(chunk)
                except StoreError as error:  # A body that is shorter than its length is all that can be said now.
                    log.warning("The download of %s broke off. %s", stored.file.id, error)
                    response.force_close()
        return response

    @route("DELETE", "/v1/files/{file}", {200: "Deleted", 409: "Its turn has yet to deliver it"})
    async def delete_file(self, service: Service, file: str) -> DeletedFile:
        """Delete a file. A turn that it was attached to keeps its own copy."""
        await service.files.delete(file)
        return DeletedFile(file)


def _shown(stored: StoredFile) -> FileObject:
    expires_at = None if stored.expires_at is None else int(stored.expires_at)
    return FileObject(
        **asdict(stored.file),
        created_at=int(stored.created_at),
        expires_at=expires_at,
        purpose=stored.purpose,
        user=stored.user,
        turn=stored.turn,
    )


def _headers(stored: StoredFile) -> dict[str, str]:
    """A browser must never run a file as a page of the gateway, where the console's key is."""
    file, kind = stored.file, stored.file.media_type
    plain = safe_name(file.filename.encode("ascii", "replace").decode())
    return _NEVER_A_PAGE | {
        "Content-Type": kind if kinds.is_image(kind) or kind.startswith(_INERT) else kinds.UNKNOWN,
        "Content-Length": str(file.bytes),
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(file.filename, safe='')}",
    }
