"""Slack, in Socket Mode. The socket is read here, as the library's own client would hand on envelopes out of order."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from msgspec.structs import replace
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.web.async_client import AsyncWebClient

from turnkeeper.delivery.transport import SendError
from turnkeeper.features.channels.adapters import markup, protocol
from turnkeeper.features.channels.adapters.bookmarks import Bookmarks
from turnkeeper.features.channels.adapters.downloads import download
from turnkeeper.features.channels.adapters.parsing import slack as parsing
from turnkeeper.features.channels.adapters.protocol import Attachment, Button, ChannelError, Inbox, Pace, Quote
from turnkeeper.features.channels.adapters.uploads import UPLOAD_TIMEOUT, Upload
from turnkeeper.features.channels.chats import Chat, parse
from turnkeeper.features.channels.settings import SlackSettings
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.system.http import LazySession, failure, never_left, retry_after

Json = dict[str, Any]
_QUIET_SECONDS = 20
_CALL_SECONDS = 30
_MOST_PAGES = 5  # of one chat's missed messages
_LARGEST_FILE = 1e9
_BAD_TOKENS = re.compile("invalid_auth|not_authed|account_inactive|token_(revoked|expired)|not_allowed_token_type")
_TRANSIENT = ("ratelimited", "rate_limited", "message_limit_exceeded", "team_added_to_org", "org_login_required")
_UNKNOWN_OUTCOMES = ("internal_error", "fatal_error", "request_timeout", "service_unavailable")
_FAILURES = (SlackClientError, aiohttp.ClientError, OSError)


class Slack(protocol.Platform):
    limit = 3000  # the limit of a section block, which a message with buttons needs
    takes_empty_files = False
    typing_seconds = 3600.0  # Slack gives a bot no way to show that it is typing

    def __init__(self, settings: SlackSettings, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._base = (settings.base_url or "https://slack.com/api").rstrip("/") + "/"
        self._http = LazySession(environment, timeout=aiohttp.ClientTimeout(_CALL_SECONDS))
        self._client = AsyncWebClient(settings.token.strip(), self._base, retry_handlers=[])
        self._client.proxy = None  # ignore the library's choice of proxy, since our session chooses one
        self._me = ""
        self._names: dict[str, str] = {}

    @property
    def _web(self) -> AsyncWebClient:
        self._client.session = self._http()
        return self._client

    def measure(self, markdown: str) -> int:
        return max(len(markup.render(markdown, markup.SLACK)), len(markup.escaped(markdown)))

    def pace(self, chat: Chat) -> Pace:
        """Slack allows 50 edits a minute in the whole workspace."""
        return Pace(seconds=1.5)

    async def listen(self, inbox: Inbox) -> None:
        if not self._settings.app_token.strip():
            raise ChannelError("app_token is missing. Make one with the scope connections:write.", needs_a_person=True)
        try:
            self._me = str((await self._web.auth_test())["user_id"])
            while True:  # Slack asks for a new connection every few hours
                url = str((await self._web.apps_connections_open(app_token=self._settings.app_token.strip()))["url"])
                async with self._http().ws_connect(url, heartbeat=_QUIET_SECONDS) as socket:
                    await self._read(socket, inbox, await Bookmarks.recall(inbox))
        except _FAILURES as error:
            if _BAD_TOKENS.fullmatch(code := _code(error)):
                raise ChannelError(f"Slack refused token or app_token: {code}.", needs_a_person=True) from None
            raise ChannelError(f"Slack cannot be reached: {code or failure(error)}.") from None

    async def _read(self, socket: aiohttp.ClientWebSocketResponse[Any], inbox: Inbox, bookmarks: Bookmarks) -> None:
        for chat in bookmarks.chats:
            missed = [event async for event in self._missed(parse("slack", chat), bookmarks.since)]
            for event in sorted(missed, key=lambda event: event["ts"]):
                await self._take(event, inbox, bookmarks)
        await bookmarks.note_caught_up(at_once=True)
        while True:
            with contextlib.suppress(TimeoutError):
                frame = await socket.receive(_QUIET_SECONDS / 4)
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    raise ChannelError("Slack closed the connection.")
                envelope = frame.json()
                if envelope.get("type") == "disconnect":
                    return
                await self._take_envelope(envelope.get("type"), envelope.get("payload") or {}, inbox, bookmarks)
                if "envelope_id" in envelope:
                    await socket.send_json({"envelope_id": envelope["envelope_id"]})
            await bookmarks.note_caught_up()

    async def _missed(self, chat: Chat, since: float) -> AsyncIterator[Json]:
        thread = {"ts": chat.thread} if chat.thread else {}
        options: Json = {"channel": chat.id, "oldest": f"{since:.6f}", "limit": 200, **thread}
        read = self._web.conversations_replies if chat.thread else self._web.conversations_history
        with contextlib.suppress(SlackApiError):  # a missing scope, a chat that has gone, or a rate limit
            for _ in range(_MOST_PAGES):
                page = await read(**options)
                for event in page.get("messages") or ():
                    if float(event["ts"]) >= since:  # a thread always comes with its first message
                        yield parsing.as_first_sent(event) | {"channel": chat.id}
                options["cursor"] = (page.get("response_metadata") or {}).get("next_cursor")
                if not options["cursor"]:
                    return

    async def _take_envelope(self, kind: str | None, payload: Json, inbox: Inbox, bookmarks: Bookmarks) -> None:
        if kind == "events_api" and payload["event"].get("type") in ("message", "app_mention"):
            await self._take(payload["event"], inbox, bookmarks)
        elif kind == "interactive" and payload.get("type") == "block_actions" and "channel" in payload:
            await inbox.receive(parsing.press(payload))

    async def _take(self, event: Json, inbox: Inbox, bookmarks: Bookmarks) -> None:
        if not (message := parsing.incoming(event, self._me)):
            return
        sender = message.sender
        if message.is_addressed and await inbox.serves(sender.user):
            await bookmarks.add(str(Chat(sender.chat, sender.thread)))
            if sender.chat_type != "dm" and not message.speaker:
                message = replace(message, speaker=await self._name_of(sender.user))
        await inbox.receive(message)

    async def _name_of(self, user: str) -> str:
        """Return the user's name, or "" without the scope users:read. Slack allows 3 seconds to acknowledge."""
        if user not in self._names:
            with contextlib.suppress(*_FAILURES):
                async with asyncio.timeout(2):
                    found: object = (await self._web.users_info(user=user)).get("user")
                if isinstance(found, dict):
                    self._names[user] = parsing.name_in(found.get("profile") or {}) or parsing.name_in(found)
        return self._names.get(user, "")

    async def thread_start(self, chat: Chat) -> Quote | None:
        page = await self._web.conversations_replies(channel=chat.id, ts=chat.thread, limit=1)
        for first in page.get("messages") or ():
            quote = parsing.quote(first, self._me)
            if quote.author == first.get("user") and not quote.is_ours:
                return replace(quote, author=await self._name_of(quote.author) or quote.author)
            return quote
        return None

    async def fetch(self, attachment: Attachment, into: Spool) -> None:
        host = urlsplit(attachment.reference).hostname or ""
        if host != urlsplit(self._base).hostname and not host.endswith(".slack.com"):  # the token goes nowhere else
            raise ChannelError("it is not kept by Slack")
        headers = {"Authorization": f"Bearer {self._web.token}"}
        await download(self._http(), attachment.reference, headers, into)

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        text = markup.render(markdown, markup.SLACK)
        with _as_send_errors():
            sent = await self._web.chat_postMessage(
                channel=chat.id,
                thread_ts=chat.thread or None,
                text=text,
                blocks=_blocks(text, buttons) if buttons else None,
                link_names=False,
                unfurl_links=False,
                unfurl_media=False,
            )
        return str(sent["ts"])

    async def largest_file(self, chat: Chat) -> float:
        return _LARGEST_FILE

    async def send_file(self, chat: Chat, upload: Upload, caption: str, *, key: str) -> None:
        try:
            file = await self._upload(upload)
        except SendError as error:
            error.in_doubt = False  # Nobody sees a file until its upload is completed.
            raise
        with _as_send_errors():
            await self._web.files_completeUploadExternal(
                files=[{"id": file, "title": upload.name}],
                channel_id=chat.id,
                thread_ts=chat.thread or None,
                initial_comment=markup.render(markup.without_mentions(caption), markup.SLACK) or None,
            )

    async def _upload(self, upload: Upload) -> str:
        """Return the file's id. The upload's URL is its own authority, so the token does not go there."""
        with _as_send_errors():
            place = await self._web.files_getUploadURLExternal(filename=upload.name, length=upload.size)
            body, headers = upload.body(), {"Content-Type": "application/octet-stream"}
            url = str(place["upload_url"])
            async with self._http().post(url, data=body, headers=headers, timeout=UPLOAD_TIMEOUT) as response:
                if (status := response.status) != 200:
                    problem = f"Slack answered the upload with HTTP {status}."
                    raise SendError(problem, permanent=status == 413, retry_after=retry_after(response.headers))
        return str(place["file_id"])

    async def edit(self, chat: Chat, message: str, markdown: str) -> None:
        with _as_send_errors():
            text = markup.render(markdown, markup.SLACK)
            await self._web.chat_update(channel=chat.id, ts=message, text=text, link_names=False, parse="none")

    async def delete(self, chat: Chat, message: str) -> None:
        with _as_send_errors():
            await self._web.chat_delete(channel=chat.id, ts=message)

    async def close(self) -> None:
        await self._http.close()


def _blocks(text: str, buttons: Sequence[Button]) -> list[Json]:
    elements = [
        {"type": "button", "action_id": one.data, "value": one.data, "text": {"type": "plain_text", "text": one.label}}
        for one in buttons
    ]
    section = {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}  # or @here would ping
    return [section, {"type": "actions", "elements": elements}]


def _code(error: Exception) -> str:
    data = getattr(getattr(error, "response", None), "data", None)
    return str(data.get("error", "")) if isinstance(data, dict) else ""


@contextlib.contextmanager
def _as_send_errors() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        code, response = _code(error), getattr(error, "response", None)
        status = getattr(response, "status_code", None)
        if response is not None and status == 429:
            raise SendError("Slack asks for a pause.", retry_after=retry_after(response.headers) or 1) from None
        if status == 413:
            raise SendError("Slack refused it as too large.", permanent=True) from None
        if response is not None and code == "missing_scope":
            problem = f"The Slack app lacks the scope {response.get('needed') or 'for that'}."
            raise SendError(f"{problem} Add it, and reinstall the app.", permanent=True) from None
        if code and code not in _UNKNOWN_OUTCOMES and (status or 0) < 500:
            may_recover = code in _TRANSIENT or _BAD_TOKENS.fullmatch(code)
            raise SendError(f"Slack refused it: {code}.", permanent=not may_recover) from None
        raise SendError(f"No answer from Slack: {code or failure(error)}.", in_doubt=not never_left(error)) from None
