"""Telegram, by long polling. An update is confirmed by the next poll, and so only after it is stored."""

import asyncio
import contextlib
import html
import itertools
import logging
import re
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeVar

import aiohttp
import telegram
from telegram import error as errors
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBDeprecationWarning, PTBUserWarning

from turnkeeper.channels import markup
from turnkeeper.channels.chats import Chat
from turnkeeper.channels.downloads import download
from turnkeeper.channels.protocol import Attachment, Button, ChannelError, Inbox, Incoming
from turnkeeper.channels.splitting import utf16_length
from turnkeeper.config.settings.channels import ChannelSettings
from turnkeeper.core.entries import Sender
from turnkeeper.host.http import LazySession, failure, never_left
from turnkeeper.runtime.carriers import SendError

log = logging.getLogger(__name__)
T = TypeVar("T")
_POLL_SECONDS = 25
_CONNECT_SECONDS = 10
_ALBUM_SECONDS = 0.7
_GENERAL_TOPIC = "1"  # which refuses to be named
_NO_LINK_PREVIEW = telegram.LinkPreviewOptions(is_disabled=True)  # Telegram would fetch a URL that the model wrote
warnings.filterwarnings("ignore", ".*retry_after", PTBDeprecationWarning)  # both of its types are read
warnings.filterwarnings("ignore", "Please use 'Bot.getUpdates'", PTBUserWarning)  # see `_poll`


class _Requests(BaseRequest):
    """The library's calls, made the way that all our HTTP goes."""

    def __init__(self, http: LazySession) -> None:
        self._http = http

    @property
    def read_timeout(self) -> float:
        return 30

    async def initialize(self) -> None:
        """The session opens on first use."""

    async def shutdown(self) -> None:
        await self._http.close()

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: object = None,
        write_timeout: object = None,
        connect_timeout: object = None,
        pool_timeout: object = None,
    ) -> tuple[int, bytes]:
        seconds = read_timeout if isinstance(read_timeout, int | float) else self.read_timeout
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=seconds)
        form = request_data.json_parameters if request_data else None
        try:
            async with self._http().request(method, url, data=form, timeout=timeout, allow_redirects=False) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise errors.NetworkError(failure(error)) from error


class Telegram:
    limit = 4096
    is_idempotent = False
    typing_seconds = 5.0

    def __init__(self, settings: ChannelSettings, environment: Mapping[str, str]) -> None:
        base = (settings.base_url or "https://api.telegram.org").rstrip("/").removesuffix("/bot")
        self._http = LazySession(environment)
        requests = _Requests(self._http)
        self._bot = telegram.Bot(settings.token.strip(), f"{base}/bot", f"{base}/file/bot", requests, requests)
        self._offset: int | None = None

    def measure(self, markdown: str) -> int:
        shown = html.unescape(re.sub("<[^>]*>", "", markup.render(markdown, markup.TELEGRAM)))
        return max(utf16_length(shown), utf16_length(markdown))

    async def listen(self, inbox: Inbox) -> None:
        try:
            me, seconds = await self._bot.get_me(), 0
            while True:
                updates = await self._poll(seconds)
                inbox.is_connected()
                updates = await self._with_whole_albums(updates)
                for _, album in itertools.groupby(updates, _album_of):
                    await self._take(list(album), me, inbox)
                # Ids begin again at random after a quiet week, so an offset is kept only until it has been sent.
                self._offset, seconds = updates[-1].update_id + 1 if updates else None, _POLL_SECONDS
        except errors.InvalidToken:
            raise ChannelError("Telegram refused the token. Get it from @BotFather.", needs_a_person=True) from None
        except errors.Conflict:
            raise ChannelError("Another program polls with this token, or it has a webhook. Stop that one.") from None
        except KeyError as error:
            if error.args != ("result",):
                raise
            raise ChannelError("What answers at base_url is not Telegram's Bot API. Check it.") from None
        except errors.TelegramError as error:
            raise ChannelError(f"Telegram cannot be reached: {error}") from None

    async def _poll(self, seconds: int) -> tuple[telegram.Update, ...]:
        """`get_updates` gives up on a whole batch for one update that it cannot read, and never gets past it."""
        asked = {"offset": self._offset, "timeout": seconds, "allowed_updates": ("message", "callback_query")}
        updates = await self._bot.do_api_request("getUpdates", asked, read_timeout=seconds + 5)
        return tuple(map(self._readable, updates))

    def _readable(self, update: dict[str, Any]) -> telegram.Update:
        try:
            return telegram.Update.de_json(update, self._bot)
        except (TypeError, KeyError, ValueError, AttributeError) as error:
            log.warning("Telegram's update %s cannot be read, and is passed over: %r", update["update_id"], error)
            return telegram.Update(update["update_id"])

    async def _with_whole_albums(self, updates: tuple[telegram.Update, ...]) -> tuple[telegram.Update, ...]:
        """An album comes as a message for each picture. Polling again from the same offset confirms nothing."""
        count = 0
        while len(updates) > count and isinstance(_album_of(updates[-1]), str):
            await asyncio.sleep(_ALBUM_SECONDS)
            count, updates = len(updates), await self._poll(0)
        return updates

    async def _take(self, album: list[telegram.Update], me: telegram.User, inbox: Inbox) -> None:
        update = album[0]
        if (query := update.callback_query) and isinstance(query.message, telegram.Message):
            await inbox.receive(
                Incoming(f"press {query.id}", _sender(query.from_user, query.message), pressed=query.data or "")
            )
            with contextlib.suppress(errors.TelegramError):  # it only stops the button's spinner
                await query.answer()
        elif parts := [part for one in album if one.message and (part := _incoming(one.message, me))]:
            text, files = "\n".join(one.text for one in parts if one.text), sum((one.attachments for one in parts), ())
            await inbox.receive(
                Incoming(parts[0].id, parts[0].sender, text, any(one.is_addressed for one in parts), files)
            )

    async def fetch(self, attachment: Attachment, most_bytes: int) -> bytes:
        try:
            file = await self._bot.get_file(attachment.reference)
        except errors.TelegramError as error:
            raise ChannelError(f"Telegram does not hand it out ({error})") from None
        return await download(self._http(), file.file_path or "", {}, most_bytes)

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        rows = [[telegram.InlineKeyboardButton(one.label, callback_data=one.data)] for one in buttons]
        options = _where(chat) | {"disable_notification": quietly}
        options["reply_markup"] = telegram.InlineKeyboardMarkup(rows) if rows else None
        return str((await _formatted(self._bot.send_message, markdown, options)).message_id)

    async def edit(self, chat: Chat, message: str, markdown: str) -> None:
        await _formatted(self._bot.edit_message_text, markdown, {"chat_id": chat.id, "message_id": int(message)})

    async def delete(self, chat: Chat, message: str) -> None:
        with _as_send_errors():
            await self._bot.delete_message(chat.id, int(message))

    async def show_typing(self, chat: Chat) -> None:
        with _as_send_errors():
            await self._bot.send_chat_action(action="typing", **_where(chat))

    async def close(self) -> None:
        await self._http.close()


def _album_of(update: telegram.Update) -> str | int:
    return (update.message.media_group_id if update.message else None) or update.update_id


def _where(chat: Chat) -> dict[str, Any]:
    return {
        "chat_id": chat.id,
        "message_thread_id": int(chat.thread) if chat.thread not in ("", _GENERAL_TOPIC) else None,
    }


async def _formatted(call: Callable[..., Awaitable[T]], markdown: str, options: dict[str, Any]) -> T:
    options = options | {"link_preview_options": _NO_LINK_PREVIEW}
    with _as_send_errors():
        try:
            return await call(text=markup.render(markdown, markup.TELEGRAM), parse_mode="HTML", **options)
        except errors.BadRequest as error:
            if not re.search("(?i)parse|entit|url|too long", error.message):
                raise
        return await call(text=markdown, **options)


@contextlib.contextmanager
def _as_send_errors() -> Iterator[None]:
    try:
        yield
    except errors.RetryAfter as error:
        pause = error.retry_after
        seconds = pause.total_seconds() if isinstance(pause, timedelta) else pause
        raise SendError("Telegram asks for a pause.", retry_after=seconds) from None
    except errors.InvalidToken:
        raise SendError("Telegram refused the token.") from None
    except (errors.BadRequest, errors.Forbidden, errors.ChatMigrated) as error:
        raise SendError(f"Telegram refused it: {error}", permanent=True) from None
    except errors.TelegramError as error:
        raise SendError(f"No answer from Telegram: {error}", in_doubt=not never_left(error.__cause__)) from None


def _sender(user: telegram.User, message: telegram.Message) -> Sender:
    chat = message.chat
    kind: Literal["dm", "group", "forum"] = "dm" if chat.type == "private" else "forum" if chat.is_forum else "group"
    topic = str(message.message_thread_id) if message.is_topic_message else ""  # a plain reply has a thread id too
    return Sender(str(user.id), str(chat.id), "" if topic == _GENERAL_TOPIC else topic, kind, str(message.message_id))


def _incoming(message: telegram.Message, me: telegram.User) -> Incoming | None:
    text, name = message.text or message.caption or _described(message), re.escape(me.username or "")
    attachments = tuple(_attachments(message))
    if message.from_user is None or not (text or attachments) or re.match(rf"(?i)/\w+@(?!{name}\b)", text):
        return None
    bare, mentions = re.subn(rf"(?i)(?:(?<=^)|(?<=\s))@{name}\b[,:]? ?|(?<=\w)@{name}\b(?!\.\w)", "", text)
    quoted = message.reply_to_message
    # Each message of a topic "replies" to the topic's creation.
    is_reply = quoted is not None and quoted.from_user == me and not quoted.forum_topic_created
    is_addressed = message.chat.type == "private" or bool(mentions) or is_reply
    identity, sender = f"{me.id} {message.chat.id} {message.message_id}", _sender(message.from_user, message)
    return Incoming(identity, sender, bare.strip() or ("" if attachments else text), is_addressed, attachments)


def _described(message: telegram.Message) -> str:
    if message.location:
        return f"[A location: {message.location.latitude}, {message.location.longitude}]"
    if contact := message.contact:
        return f"[A contact: {contact.first_name}, {contact.phone_number}]"
    return f"[A sticker: {message.sticker.emoji or 'no emoji'}]" if message.sticker else ""


def _attachments(message: telegram.Message) -> Iterator[Attachment]:
    if voice := message.voice:
        yield Attachment(voice.file_id, "voice.ogg", voice.file_size, is_voice=True)
    for photo in message.photo[-1:]:  # the largest size
        yield Attachment(photo.file_id, "photo.jpg", photo.file_size)
    if file := message.document or message.audio or message.video or message.video_note:
        yield Attachment(file.file_id, getattr(file, "file_name", None) or "", file.file_size)
