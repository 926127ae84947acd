"""Telegram, by long polling. An update is confirmed by the next poll, and so only after it is stored."""

import contextlib
import functools
import html
import math
import re
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypeVar, cast

import aiohttp
import telegram
from msgspec.structs import replace
from telegram import error as errors
from telegram.request import BaseRequest, RequestData
from telegram.warnings import PTBDeprecationWarning, PTBUserWarning

from turnkeeper.delivery.transport import SendError
from turnkeeper.features.channels.adapters import markup, protocol
from turnkeeper.features.channels.adapters.downloads import download
from turnkeeper.features.channels.adapters.parsing import telegram as parsing
from turnkeeper.features.channels.adapters.protocol import Attachment, Button, ChannelError, Inbox, Incoming, Pace
from turnkeeper.features.channels.adapters.uploads import Upload
from turnkeeper.features.channels.chats import Chat
from turnkeeper.features.channels.settings import ChannelSettings
from turnkeeper.features.channels.splitting import utf16_length
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.system.http import LazySession, failure, never_left, retry_after

T = TypeVar("T")
_POLL_SECONDS = 25
_CONNECT_SECONDS = 10
_UPLOAD_READ_SECONDS = 90  # Telegram answers only once it has processed the file
_LARGEST_FILE, _LARGEST_PHOTO = 50e6, 10e6
_PHOTOS = ("image/jpeg", "image/png", "image/webp")  # as a photo, a GIF would lose its animation
_AUDIO = ("audio/mpeg", "audio/mp4")
_BAD_MARKUP = re.compile("(?i)parse|entit|url|too long")
_NO_LINK_PREVIEW = telegram.LinkPreviewOptions(is_disabled=True)  # Telegram would fetch a URL that the model wrote
warnings.filterwarnings("ignore", ".*retry_after", PTBDeprecationWarning)  # `retry_after` is read as either type
warnings.filterwarnings("ignore", "Please use 'Bot.getUpdates'", PTBUserWarning)  # see `listen`


class _Requests(BaseRequest):
    """Sends the library's requests through our HTTP session, with its proxy and certificates."""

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
        self, url: str, method: str, request_data: RequestData | None = None, *_: Any, **timeouts: Any
    ) -> tuple[int, bytes]:
        seconds = asked if isinstance(asked := timeouts.get("read_timeout"), int | float) else self.read_timeout
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=seconds)
        form = _form(request_data) if request_data else None
        try:
            async with self._http().request(method, url, data=form, timeout=timeout, allow_redirects=False) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise errors.NetworkError(failure(error)) from error
        if status == 413:  # the library would report 413 and a bare 429 as network failures
            raise errors.BadRequest("it is too large")
        if status == 429 and b"retry_after" not in body:
            raise errors.RetryAfter(timedelta(seconds=retry_after(response.headers) or 1))
        return status, body


def _form(request: RequestData) -> aiohttp.FormData:
    form = aiohttp.FormData(request.json_parameters, quote_fields=False)  # Telegram would show a name's escapes
    for field, (name, body, _) in request.multipart_data.items():
        form.add_field(field, body, filename=name)
    return form


class Telegram(protocol.Platform):
    limit = parsing.LIMIT
    takes_empty_files = False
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

    def pace(self, chat: Chat) -> Pace:
        """Telegram allows a message a second in a chat, and 20 a minute in a group with all its topics."""
        return Pace(seconds=1 if chat.id.isdigit() else 4, scope=chat.id)

    async def listen(self, inbox: Inbox) -> None:
        try:
            me, seconds = (await self._bot.get_me()).to_dict(), 0
            while True:
                asked = {"offset": self._offset, "timeout": seconds, "allowed_updates": ("message", "callback_query")}
                # `get_updates` gives up on a whole batch for one update that it cannot read, and never gets past it.
                updates = await self._bot.do_api_request("getUpdates", asked, read_timeout=seconds + 5)
                await self._take(updates, me, inbox)
                inbox.report_connected()
                # Ids begin again at random after a quiet week, so an offset is kept only until it has been sent.
                self._offset, seconds = updates[-1]["update_id"] + 1 if updates else None, _POLL_SECONDS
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

    async def _take(self, updates: Sequence[parsing.Json], me: parsing.Json, inbox: Inbox) -> None:
        read = [(update, message) for update in updates if (message := parsing.read_update(update, me))]
        for place, (update, message) in enumerate(read):
            # A comment comes as a message of its own, ahead of the forwards that it is about.
            is_comment = any(one.forwards and _writer(one) == _writer(message) for _, one in read[place + 1 :])
            await inbox.receive(replace(message, has_forward_next=is_comment))
            if message.pressed is not None:
                with contextlib.suppress(errors.TelegramError):  # it only stops the button's spinner
                    await self._bot.answer_callback_query(update["callback_query"]["id"])

    async def fetch(self, attachment: Attachment, into: Spool) -> None:
        try:
            file = await self._bot.get_file(attachment.reference)
        except errors.TelegramError as error:
            raise ChannelError(f"Telegram does not hand it out ({error})") from None
        await download(self._http(), file.file_path or "", {}, into)

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        rows = [[telegram.InlineKeyboardButton(one.label, callback_data=one.data)] for one in buttons]
        options = _where(chat) | {"disable_notification": quietly}
        options["reply_markup"] = telegram.InlineKeyboardMarkup(rows) if rows else None
        return str((await _formatted(self._bot.send_message, markdown, options)).message_id)

    async def largest_file(self, chat: Chat) -> float:
        return _LARGEST_FILE

    async def send_file(self, chat: Chat, upload: Upload, caption: str, *, key: str) -> None:
        """What Telegram refuses in its own form, such as a photo that is too long and narrow, goes as a document."""
        caption = markup.without_mentions(caption)
        with _as_send_errors():
            if send := self._special_sender(upload):
                with contextlib.suppress(errors.BadRequest):
                    return await _captioned(send, chat, upload, caption)
            as_it_is = functools.partial(self._bot.send_document, disable_content_type_detection=True)
            return await _captioned(as_it_is, chat, upload, caption)

    def _special_sender(self, upload: Upload) -> Callable[..., Awaitable[object]] | None:
        if upload.spoken_seconds is not None:
            return functools.partial(self._bot.send_voice, duration=math.ceil(upload.spoken_seconds))
        if upload.media_type in _PHOTOS and upload.size <= _LARGEST_PHOTO:
            return self._bot.send_photo
        return self._bot.send_audio if upload.media_type in _AUDIO else None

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


def _writer(message: Incoming) -> tuple[str, str, str]:
    return message.sender.user, message.sender.chat, message.sender.thread


def _where(chat: Chat) -> dict[str, Any]:
    topic = None if chat.thread in ("", parsing.GENERAL_TOPIC) else int(chat.thread)
    return {"chat_id": chat.id, "message_thread_id": topic}


async def _formatted(call: Callable[..., Awaitable[T]], markdown: str, options: dict[str, Any]) -> T:
    options = options | {"link_preview_options": _NO_LINK_PREVIEW}
    with _as_send_errors():
        try:
            return await call(text=markup.render(markdown, markup.TELEGRAM), parse_mode="HTML", **options)
        except errors.BadRequest as error:
            if not _BAD_MARKUP.search(error.message):
                raise
        return await call(text=markdown, **options)


async def _captioned(send: Callable[..., Awaitable[object]], chat: Chat, upload: Upload, caption: str) -> None:
    async def call(**text: str | None) -> None:
        # The library hands the body to `_Requests` unread.
        file = telegram.InputFile(cast("Any", upload.body()), upload.name, read_file_handle=False)
        await send(chat.id, file, message_thread_id=topic, read_timeout=_UPLOAD_READ_SECONDS, **text)

    topic = _where(chat)["message_thread_id"]
    try:
        await call(caption=markup.render(caption, markup.TELEGRAM) or None, parse_mode="HTML")
    except errors.BadRequest as error:
        if not (caption and _BAD_MARKUP.search(error.message)):
            raise
        await call(caption=caption)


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
        is_telegrams = error.__cause__ is None  # the cause is a body that is not JSON, as from a proxy in between
        raise SendError(f"Telegram refused it: {error}", permanent=is_telegrams) from None
    except errors.TelegramError as error:
        raise SendError(f"No answer from Telegram: {error}", in_doubt=not never_left(error.__cause__)) from None
