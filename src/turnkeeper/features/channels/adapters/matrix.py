"""Matrix, through /sync. A sync token is stored only after its messages are. Encrypted rooms cannot be read."""

import contextlib
import json
import math
import re
import time
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import aiohttp
import nio
from msgspec.structs import replace

from turnkeeper.core.entries import Sender
from turnkeeper.core.errors import ConfigError
from turnkeeper.delivery.transport import SendError
from turnkeeper.features.channels.adapters import markup, protocol
from turnkeeper.features.channels.adapters.downloads import download
from turnkeeper.features.channels.adapters.parsing import matrix as parsing
from turnkeeper.features.channels.adapters.protocol import (
    Attachment,
    Button,
    ChannelError,
    Inbox,
    Incoming,
    Pace,
    Quote,
)
from turnkeeper.features.channels.adapters.uploads import UPLOAD_TIMEOUT, Upload
from turnkeeper.features.channels.chats import Chat
from turnkeeper.features.channels.settings import ChannelSettings
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.store.keys import hashed
from turnkeeper.system.http import LazySession, failure, read_at_most, retry_after

Json = dict[str, Any]
_POLL_MILLISECONDS = 25_000
_FIRST_IN = "first in "  # with a room, the key of its first served writer's hash
_TYPES = [*parsing.MESSAGE_TYPES, "m.room.encrypted", "m.room.member"]
_FILTER = {"presence": {"types": []}, "room": {"timeline": {"types": _TYPES, "limit": 50}, "ephemeral": {"types": []}}}
_OLDEST_SECONDS = 28 * 86_400  # a repeat of an older message would not be recognised
_TRANSIENT = ("M_RESOURCE_LIMIT_EXCEEDED", "M_CONSENT_NOT_GIVEN", "M_USER_SUSPENDED", "M_LIMIT_EXCEEDED")
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/avif")  # what every client can show
_ENCRYPTED = "I cannot read encrypted rooms. Invite me to one without encryption."


class Matrix(protocol.Platform):
    limit = 30_000  # bytes of both bodies, which an edit holds twice, in an event of up to 65,536
    caption_limit = 10_000
    is_idempotent = True
    typing_seconds = 5.0

    def __init__(self, settings: ChannelSettings, environment: Mapping[str, str]) -> None:
        if not settings.base_url.startswith(("http://", "https://")):
            raise ConfigError("config.toml: [channels.matrix] base_url must be the homeserver's URL.")
        config = nio.AsyncClientConfig(max_limit_exceeded=0, max_timeouts=0, encryption_enabled=False)
        self._http = LazySession(environment, timeout=aiohttp.ClientTimeout(config.request_timeout))
        self._nio = nio.AsyncClient(settings.base_url.rstrip("/"), config=config)
        self._nio.access_token = settings.token.strip()
        self._me = ""

    @property
    def _client(self) -> nio.AsyncClient:
        self._nio.client_session = self._http()
        return self._nio

    @property
    def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._nio.access_token}"}

    def measure(self, markdown: str) -> int:
        return len(json.dumps(_content(markdown)))

    def pace(self, chat: Chat) -> Pace:
        """An edit is a message, and by default Synapse allows an account one in 5 seconds, over all its rooms."""
        return Pace(seconds=6)

    async def listen(self, inbox: Inbox) -> None:
        try:
            self._me = self._client.user_id = (await _response(self._client.whoami())).user_id
            if not (began := await inbox.recall(f"began {self._me}")):  # skip what predates the first start
                await inbox.remember(f"began {self._me}", began := repr(time.time() - 60))
            since, milliseconds = await inbox.recall(f"since {self._me}"), 0
            while True:
                self._client.next_batch = since  # otherwise the library uses its own last token
                synced = await _response(self._client.sync(milliseconds, _FILTER))
                await self._join(synced.rooms.invite, inbox)
                earliest = max(float(began), time.time() - _OLDEST_SECONDS)
                for room, news in synced.rooms.join.items():
                    await self._take(room, await self._events(room, news.timeline, since, earliest), inbox)
                inbox.report_connected()
                if synced.rooms.join or since is None:
                    await inbox.remember(f"since {self._me}", synced.next_batch)
                since, milliseconds = synced.next_batch, _POLL_MILLISECONDS
        except SendError as error:
            raise ChannelError(str(error), needs_a_person="_TOKEN" in str(error)) from None

    async def _join(self, invitations: dict[str, Any], inbox: Inbox) -> None:
        for room, invitation in invitations.items():
            ours = [event for event in invitation.invite_state if getattr(event, "state_key", "") == self._me]
            if any([await _is_welcome(event, inbox) for event in ours]):
                await _unless_refused(self._client.join(room))

    async def _events(self, room: str, timeline: Any, since: str | None, earliest: float) -> list[Json]:
        """Return a room's new events, paging back past a truncated timeline. An empty page may not be the last."""
        events = [event.source for event in reversed(timeline.events)]
        start, asked = timeline.prev_batch if timeline.limited and since else None, {since}
        while start and start not in asked and (not events or _time_of(events[-1]) >= earliest):
            asked.add(start)
            request = self._client.room_messages(room, start, since, limit=100, message_filter={"types": _TYPES})
            if not (page := await _unless_refused(request)):
                break
            events += [event.source for event in page.chunk]
            start = page.end
        return [event for event in reversed(events) if _time_of(event) >= earliest]

    async def _take(self, room: str, events: list[Json], inbox: Inbox) -> None:
        members = None
        for event in events:
            user = event.get("sender", self._me)
            if event.get("type") == "m.room.encrypted" and await inbox.serves(user):
                with contextlib.suppress(SendError):  # the key changes daily, so this is said once a day
                    await self.send(Chat(room), _ENCRYPTED, key=f"encrypted-{time.time() // 86_400:.0f}")
            if user != self._me and parsing.is_a_join(event):
                members = members or await self._members(room)
                if len(members) > 2 or await inbox.recall(_FIRST_IN + room) not in (None, hashed(user)):
                    sender = Sender(user, room, chat_type="group")  # The room may have been a direct chat until now.
                    await inbox.receive(Incoming(event["event_id"], sender, is_addressed=False))
            if user != self._me and parsing.is_message(event):
                members = members or await self._members(room)
                quoted = await self._event(room, parsing.replied_to(event)) if await inbox.serves(user) else None
                message = parsing.incoming(event, quoted, room=room, me=self._me, members=members)
                if message.sender.chat_type == "dm" and await _has_changed_hands(room, user, inbox):
                    message = replace(message, sender=replace(message.sender, chat_type="group"))
                await inbox.receive(message)

    async def _members(self, room: str) -> parsing.Members:
        found = await _unless_refused(self._client.joined_members(room))
        return {one.user_id: one.display_name or "" for one in found.members} if found else {}

    async def _event(self, room: str, event: str) -> Json | None:
        found = event and await _unless_refused(self._client.room_get_event(room, event))
        return found.event.source if found else None

    async def thread_start(self, chat: Chat) -> Quote | None:
        root = await self._event(chat.id, chat.thread)
        return parsing.quote(root, self._me, await self._members(chat.id)) if root else None

    async def fetch(self, attachment: Attachment, into: Spool) -> None:
        if not (media := re.fullmatch(r"mxc://([\w:\[][\w.:\]-]*/[\w-]+)", attachment.reference)):
            raise ChannelError("it is encrypted, or not kept by the homeserver")
        url = f"{self._client.homeserver}/_matrix/client/v1/media/download/{quote(media[1])}"
        await download(self._http(), url, self._authorization, into)

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        return await self._post(chat, _content(markdown) | ({"msgtype": "m.notice"} if quietly else {}), key)

    async def largest_file(self, chat: Chat) -> float:
        """A homeserver need not state its limit."""
        with contextlib.suppress(_RefusedError):
            if isinstance(most := (await self._media("GET", "client/v1/media/config")).get("m.upload.size"), int):
                return most
        return math.inf

    async def send_file(self, chat: Chat, upload: Upload, caption: str, *, key: str) -> None:
        """A repeat uploads the file again, but its transaction id keeps it from being shown twice."""
        name = upload.name.replace("@room", "_room")
        options = {"params": {"filename": name}, "data": upload.body(), "timeout": UPLOAD_TIMEOUT}
        if not isinstance(url := (await self._media("POST", "media/v3/upload", **options)).get("content_uri"), str):
            raise SendError("The homeserver answered an upload without the file's address.")
        text = _content(caption) if caption else {"body": name, "m.mentions": {}}
        await self._post(chat, text | _described(upload) | {"filename": name, "url": url}, key)

    async def _media(self, method: str, path: str, **options: Any) -> Json:
        """The library neither streams our uploads nor knows the current path of the media settings."""
        url = f"{self._nio.homeserver}/_matrix/{path}"
        try:
            async with self._http().request(method, url, headers=self._authorization, **options) as response:
                body = await read_at_most(response, 100_000)
        except (aiohttp.ClientError, OSError) as error:
            raise SendError(f"No answer from the homeserver: {failure(error)}.") from None
        said: Json = {}
        with contextlib.suppress(ValueError, TypeError):  # A proxy answers with a page.
            said = {**json.loads(body)}
        if response.status >= 400:
            raise _failure(response, said.get("errcode"), said.get("error"), said.get("retry_after_ms"))
        return said

    async def _post(self, chat: Chat, content: Json, key: str) -> str:
        if chat.thread:
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": chat.thread}
        return str((await _response(self._client.room_send(chat.id, "m.room.message", content, key))).event_id)

    async def edit(self, chat: Chat, message: str, markdown: str) -> None:
        content = _content(markdown) | {"msgtype": "m.notice"}
        change = {"m.new_content": content, "m.relates_to": {"rel_type": "m.replace", "event_id": message}}
        await _response(self._client.room_send(chat.id, "m.room.message", content | change))

    async def delete(self, chat: Chat, message: str) -> None:
        await _response(self._client.room_redact(chat.id, message))

    async def show_typing(self, chat: Chat) -> None:
        await _response(self._client.room_typing(chat.id, True, int(self.typing_seconds * 1000)))

    async def close(self) -> None:
        await self._http.close()


def _time_of(event: Json) -> float:
    return at / 1000 if isinstance(at := event.get("origin_server_ts"), int | float) else 0


async def _has_changed_hands(room: str, user: str, inbox: Inbox) -> bool:
    """A room of two is no direct chat if somebody else has had it before."""
    key, mark = _FIRST_IN + room, hashed(user)
    if (first := await inbox.recall(key)) is None and await inbox.serves(user):
        await inbox.remember(key, mark)
    return first not in (None, mark)


async def _is_welcome(invitation: Any, inbox: Inbox) -> bool:
    """A stranger can ask for a pairing code only in a direct chat that the bot has joined."""
    is_direct = getattr(invitation, "content", {}).get("is_direct") is True
    return await inbox.serves(invitation.sender) or (is_direct and await inbox.may_pair(invitation.sender))


def _content(markdown: str) -> Json:
    """An empty m.mentions pings nobody. Older servers look for @room in the body."""
    body = markdown.replace("@room", "@\u2060room")
    formatted = {"format": "org.matrix.custom.html", "formatted_body": markup.as_html(markdown)}
    return {"msgtype": "m.text", "body": body, "m.mentions": {}, **formatted}


def _described(upload: Upload) -> Json:
    family, info = upload.media_type.partition("/")[0], {"mimetype": upload.media_type, "size": upload.size}
    if upload.spoken_seconds is not None:
        length = {"duration": round(upload.spoken_seconds * 1000)}
        voice = {"org.matrix.msc3245.voice": {}, "org.matrix.msc1767.audio": length}
        return {"msgtype": "m.audio", "info": info | length, **voice}
    is_playable = upload.media_type in _PICTURES or family in ("audio", "video")
    return {"msgtype": f"m.{family}" if is_playable else "m.file", "info": info}


class _RefusedError(SendError):
    """The homeserver answered, and said no."""


async def _response(request: Awaitable[Any]) -> Any:
    """Await a request, and raise SendError if it fails. The library itself returns refusals as values."""
    try:
        response = await request
    except (aiohttp.ClientError, OSError) as error:
        raise SendError(f"No answer from the homeserver: {failure(error)}.", in_doubt=True) from None
    status = response.transport_response.status if response.transport_response else 200
    if not isinstance(response, nio.ErrorResponse) and status < 400:
        return response
    said = (getattr(response, name, None) for name in ("status_code", "message", "retry_after_ms"))
    raise _failure(response.transport_response, *said)


def _failure(response: aiohttp.ClientResponse | None, code: Any, message: Any, pause_ms: Any) -> SendError:
    status = response.status if response else 200
    problem = f"The homeserver answered {status}: {code or ''} {message or ''}".strip()
    if response and status == 429:
        return SendError(problem, retry_after=retry_after(response.headers) or (pause_ms or 1000) / 1000)
    if status in (400, 403, 404, 413):  # with no code, it is from a proxy whose homeserver may be down
        return _RefusedError(problem, permanent=status == 413 or (bool(code) and code not in _TRANSIENT))
    return SendError(problem)


async def _unless_refused(request: Awaitable[Any]) -> Any:
    """Return None if the homeserver refuses, so that a room or event that has gone holds up no other room."""
    try:
        return await _response(request)
    except _RefusedError:
        return None
