"""Handing a turn's files to a remote agent, and fetching the files of its answer, through its `/v1/files`."""

import contextlib
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
import msgspec
from msgspec.structs import replace

from turnkeeper.config.urls import with_path
from turnkeeper.core.endings import Answer
from turnkeeper.core.errors import DamageError, StoreError, TurnkeeperError
from turnkeeper.core.files import Attachment, File
from turnkeeper.core.messages import User
from turnkeeper.core.replies import ModelErrorKind
from turnkeeper.core.text import clean, one_line
from turnkeeper.media import kinds
from turnkeeper.models.errors import MOST_ERROR_BYTES, ModelCallError
from turnkeeper.models.images import urls_of
from turnkeeper.models.protocol import RemoteTurn
from turnkeeper.system.http import failure, open_session, read_at_most

_TIMEOUT = aiohttp.ClientTimeout(connect=30, sock_read=120)
_UPLOAD_KEPT_FOR = 3600  # seconds. The remote's turn keeps its own copy
_BROKEN = (aiohttp.ClientError, OSError, UnicodeError)
_PASSING = (429, 502, 503, 504)


class _Uploaded(msgspec.Struct):
    id: str
    media_type: str  # Only a Turnkeeper gives this. Another server may store a file, and would not attach it.


class Handover(NamedTuple):
    message: User
    ids: list[str]
    notices: list[str]  # one for each file that the remote lacks


class RemoteFiles:
    def __init__(
        self, base_url: str, environment: Mapping[str, str], headers: Mapping[str, str], turn: RemoteTurn
    ) -> None:
        self._base_url, self._environment, self._headers, self._turn = base_url, environment, headers, turn

    async def hand_over(self, message: User, user: str | None) -> Handover:
        """Upload the files of the turn's last message. Raises ModelCallError if that is to be tried again."""
        ids, refusals = dict[Attachment, str](), dict[Attachment, str]()
        for file in self._turn.attachments:
            try:
                status, body = await self._upload(file, user)
            except _BROKEN as error:
                if not isinstance(error.__cause__, DamageError):
                    raise _outage(failure(error)) from None
                refusals[file] = "its stored copy is damaged"
                continue
            if status in _PASSING:
                raise _outage(f"HTTP {status}")
            try:
                ids[file] = quote(msgspec.json.decode(body, type=_Uploaded).id, safe="")
            except ValueError:
                refusals[file] = f"HTTP {status}"
        pictures = [file for file in self._turn.attachments if kinds.is_image(file.media_type)]
        if any(file in refusals for file in pictures):  # Any agent takes pictures in the message.
            ids = {file: one for file, one in ids.items() if file not in pictures}
            refusals = {file: why for file, why in refusals.items() if file not in pictures or not message.images}
        elif pictures:
            message = replace(message, images=tuple(url for url in urls_of(message) if not url.startswith("data:")))
        notices = [f"The remote agent did not take the file {file.filename} ({why})." for file, why in refusals.items()]
        return Handover(replace(message, text=self._retold(message.text, refusals)), list(ids.values()), notices)

    def _retold(self, text: str, refused: Collection[Attachment]) -> str:
        """Our paths mean nothing at the remote, which says where it has saved each file."""
        for file in self._turn.attachments:
            said = f"[The user attached {file.filename}{', which has not reached you' * (file in refused)}]"
            text = said.join(
                re.split(rf"\[[^\[\]\n]{{0,200}} saved as {re.escape(file.path)}[^\[\]\n]{{0,500}}\]", text)
            )
        return text

    async def _upload(self, file: Attachment, user: str | None) -> tuple[int, bytes]:
        fields = {"purpose": "user_data", "expires_after[seconds]": str(_UPLOAD_KEPT_FOR)}
        form = aiohttp.FormData(fields | ({"user": user} if user else {}), quote_fields=False)
        async with contextlib.aclosing(self._turn.read(file)) as chunks, self._session() as http:
            form.add_field("file", chunks, filename=file.filename, content_type=file.media_type)
            async with http.post(with_path(self._base_url, "/files"), data=form, allow_redirects=False) as response:
                return response.status, await read_at_most(response, MOST_ERROR_BYTES)

    async def fetch(self, answer: Answer) -> tuple[Answer, list[str]]:
        """Return the answer with our own copies of its files, and a notice for each that could not be had."""
        files, captions, notices = list[File](), dict[str, str](), list[str]()
        for sent in answer.sent:
            url = with_path(self._base_url, f"/files/{quote(sent.file.id, safe='')}/content")
            try:
                async with self._session() as http, http.get(url, allow_redirects=False) as response:
                    if response.status != 200:
                        raise StoreError(f"it answered HTTP {response.status}")
                    files.append(await self._turn.keep(clean(sent.file.filename), response.content.iter_any()))
                captions |= {files[-1].id: clean(sent.caption)} if sent.caption else {}
            except (*_BROKEN, TurnkeeperError) as error:
                cause = str(error).rstrip(".") if isinstance(error, TurnkeeperError) else failure(error)
                name = one_line(f"{sent.file.filename} ({sent.file.id})")
                notices.append(f"The file {name} is still at the remote agent, and could not be fetched: {cause}.")
        return replace(answer, files=files, captions=captions), notices

    def _session(self) -> aiohttp.ClientSession:
        return open_session(self._environment, headers=self._headers, timeout=_TIMEOUT)


def _outage(cause: str) -> ModelCallError:
    return ModelCallError(ModelErrorKind.UNAVAILABLE, f"A file could not be handed to the remote agent: {cause}.")
