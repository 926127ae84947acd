"""Matrix, by /sync. Its token is stored only after the messages before it. Encrypted rooms cannot be read."""

import contextlib
import json
import re
import time
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import aiohttp
import nio

from turnkeeper.channels import markup
from turnkeeper.channels.chats import Chat, with_slash
from turnkeeper.channels.downloads import download
from turnkeeper.channels.protocol import Attachment, Button, ChannelError, Inbox, Incoming
from turnkeeper.config.settings.channels import ChannelSettings
from turnkeeper.core.entries import Sender
from turnkeeper.core.errors import ConfigError
from turnkeeper.host.http import LazySession, failure
from turnkeeper.runtime.carriers import SendError

Json = dict[str, Any]
_POLL_MILLISECONDS = 25_000
_FILTER = {
    "presence": {"types": []},
    "room": {"timeline": {"types": ["m.room.message", "m.room.encrypted"], "limit": 50}, "ephemeral": {"types": []}},
}
_FURTHEST = 28 * 86_400  # a repeat of an older message would not be recognised
_MOST_PAGES = 20  # of one room's missed messages
_FILES = ("m.image", "m.file", "m.audio", "m.video")
_ENCRYPTED = "I cannot read encrypted rooms. Invite me to one without encryption."


class Matrix:
    limit = 30_000  # bytes of both bodies, which an edit holds twice, in an event of up to 65,536
    is_idempotent = True
    typing_seconds = 5.0

    def __init__(self, settings: ChannelSettings, environment: Mapping[str, str]) -> None:
        if not settings.base_url.startswith(("http://", "https://")):
            raise ConfigError("config.toml: [channels.matrix] base_url must be the homeserver's URL.")
        config = nio.AsyncClientConfig(max_limit_exceeded=0, max_timeouts=0, encryption_enabled=False)
        self._http = LazySession(environment, timeout=aiohttp.ClientTimeout(config.request_timeout))
        self._nio = nio.AsyncClient(settings.base_url.rstrip("/"), config=config)
        self._nio.access_token = settings.token.strip()
        self._allowed = set(map(str, settings.allowed_users))
        self._me = ""

    @property
    def _client(self) -> nio.AsyncClient:
        self._nio.client_session = self._http()
        return self._nio

    def measure(self, markdown: str) -> int:
        return len(json.dumps(_content(markdown)))

    async def listen(self, inbox: Inbox) -> None:
        try:
            self._me = self._client.user_id = (await _answer(self._client.whoami())).user_id
            if not (began := await inbox.recall(f"began {self._me}")):  # what was said before that was not said to us
                await inbox.remember(f"began {self._me}", began := repr(time.time() - 60))
            since, milliseconds = await inbox.recall(f"since {self._me}"), 0
            while True:
                self._client.next_batch = since  # or the library goes on from where it was
                synced = await _answer(self._client.sync(milliseconds, _FILTER))
                inbox.is_connected()
                await self._join(synced.rooms.invite)
                for room, news in synced.rooms.join.items():
                    for event in await self._events(room, news.timeline, since):
                        if event.get("origin_server_ts", 0) / 1000 >= max(float(began), time.time() - _FURTHEST):
                            await self._take(room, event, inbox)
                if synced.rooms.join or since is None:
                    await inbox.remember(f"since {self._me}", synced.next_batch)
                since, milliseconds = synced.next_batch, _POLL_MILLISECONDS
        except SendError as error:
            raise ChannelError(str(error), needs_a_person="_TOKEN" in str(error)) from None

    async def _join(self, invitations: dict[str, Any]) -> None:
        for room, invitation in invitations.items():
            ours = [event for event in invitation.invite_state if getattr(event, "state_key", "") == self._me]
            if any(event.sender in self._allowed for event in ours):
                await _unless_refused(self._client.join(room))

    async def _events(self, room: str, timeline: Any, since: str | None) -> list[Json]:
        """With those that a long absence has pushed out of the timeline."""
        events, start = [event.source for event in timeline.events], timeline.prev_batch
        for _ in range(_MOST_PAGES if timeline.limited and since else 0):
            page = start and await _unless_refused(self._client.room_messages(room, start, since, limit=100))
            if not page or not page.chunk:
                break
            events, start = [event.source for event in reversed(page.chunk)] + events, page.end
        return events

    async def _take(self, room: str, event: Json, inbox: Inbox) -> None:
        content, user = event.get("content") or {}, event.get("sender", "")
        if event.get("type") == "m.room.encrypted" and user in self._allowed:
            with contextlib.suppress(SendError):  # under one key a day, so it is said once
                await self.send(Chat(room), _ENCRYPTED, key=f"encrypted-{time.time() // 86_400:.0f}")
        if user == self._me or event.get("type") != "m.room.message" or not _is_well_formed(content):
            return
        relation = content.get("m.relates_to", {})
        thread = str(relation.get("event_id", "")) if relation.get("rel_type") == "m.thread" else ""
        members = await _unless_refused(self._client.joined_members(room))
        is_direct = members is not None and len(members.members) <= 2
        text, files = _text_and_files(content)
        names = [
            self._me,
            *(one.display_name for one in (members.members if members else ()) if one.user_id == self._me),
        ]
        bare, mentions = re.subn(
            rf"^(?:{'|'.join(map(re.escape, filter(None, names)))})[,:] ?|{re.escape(self._me)} ?", "", text
        )
        is_addressed = is_direct or bool(mentions) or self._me in str(content.get("m.mentions"))
        is_addressed = is_addressed or (user in self._allowed and await self._replies_to_us(room, relation))
        sender = Sender(user, room, thread, "dm" if is_direct else "group", event["event_id"])
        await inbox.receive(Incoming(event["event_id"], sender, with_slash(bare.strip()) or text, is_addressed, files))

    async def _replies_to_us(self, room: str, relation: Json) -> bool:
        quoted = relation.get("m.in_reply_to")
        if not isinstance(quoted, dict) or not isinstance(quoted.get("event_id"), str):
            return False
        found = await _unless_refused(self._client.room_get_event(room, quoted["event_id"]))
        return found is not None and found.event.sender == self._me

    async def fetch(self, attachment: Attachment, most_bytes: int) -> bytes:
        if not (media := re.fullmatch(r"mxc://([\w:\[][\w.:\]-]*/[\w-]+)", attachment.reference)):
            raise ChannelError("it is encrypted, or not kept by the homeserver")
        url = f"{self._client.homeserver}/_matrix/client/v1/media/download/{quote(media[1])}"
        return await download(self._http(), url, {"Authorization": f"Bearer {self._client.access_token}"}, most_bytes)

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        content = _content(markdown) | ({"msgtype": "m.notice"} if quietly else {})
        if chat.thread:
            content["m.relates_to"] = {"rel_type": "m.thread", "event_id": chat.thread}
        return str((await _answer(self._client.room_send(chat.id, "m.room.message", content, key))).event_id)

    async def edit(self, chat: Chat, message: str, markdown: str) -> None:
        content = _content(markdown) | {"msgtype": "m.notice"}
        change = {"m.new_content": content, "m.relates_to": {"rel_type": "m.replace", "event_id": message}}
        await _answer(self._client.room_send(chat.id, "m.room.message", content | change))

    async def delete(self, chat: Chat, message: str) -> None:
        await _answer(self._client.room_redact(chat.id, message))

    async def show_typing(self, chat: Chat) -> None:
        await _answer(self._client.room_typing(chat.id, True, int(self.typing_seconds * 1000)))

    async def close(self) -> None:
        await self._http.close()


def _content(markdown: str) -> Json:
    """An empty m.mentions pings nobody. Older servers look for @room in the body."""
    body = markdown.replace("@room", "@\u2060room")
    formatted = {"format": "org.matrix.custom.html", "formatted_body": markup.as_html(markdown)}
    return {"msgtype": "m.text", "body": body, "m.mentions": {}, **formatted}


def _is_well_formed(content: Json) -> bool:
    """Anybody in a room can send anything. Edits and other bots' notices are no messages for us."""
    relation = content.get("m.relates_to", {})
    is_message = content.get("msgtype") in ("m.text", "m.emote", *_FILES) and isinstance(content.get("body"), str)
    return is_message and isinstance(relation, dict) and relation.get("rel_type") != "m.replace"


def _text_and_files(content: Json) -> tuple[str, tuple[Attachment, ...]]:
    body = content["body"]
    if content["msgtype"] not in _FILES:
        is_reply = "m.in_reply_to" in content.get("m.relates_to", {})
        return re.sub(r"\A(?:>.*\n)+\n", "", body) if is_reply else body, ()  # older clients quote what they answer
    name = str(content.get("filename") or body)
    file = Attachment(str(content.get("url", "")), name, None, content["msgtype"] == "m.audio")
    return "" if name == body else body, (file,)


async def _answer(request: Awaitable[Any]) -> Any:
    """The library returns a refusal as a value. Raises SendError."""
    try:
        response = await request
    except (aiohttp.ClientError, OSError) as error:
        raise SendError(f"No answer from the homeserver: {failure(error)}.", in_doubt=True) from None
    status = response.transport_response.status if response.transport_response else 200
    if isinstance(response, nio.ErrorResponse) or status >= 400:
        pause = (getattr(response, "retry_after_ms", None) or 1000) / 1000 if status == 429 else None
        said = " ".join(str(getattr(response, key, None) or "") for key in ("status_code", "message")).strip()
        raise SendError(
            f"The homeserver answered {status}: {said}", permanent=status in (400, 403, 404, 413), retry_after=pause
        )
    return response


async def _unless_refused(request: Awaitable[Any]) -> Any:
    """None where the room or event has gone, which must not hold up every other room."""
    try:
        return await _answer(request)
    except SendError as error:
        if not error.permanent:
            raise
        return None
