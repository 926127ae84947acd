"""Discord, over its gateway. It takes no acknowledgements, so what was missed is read from the chats' history."""

import asyncio
import base64
import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

import aiohttp
import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from turnkeeper.delivery.transport import SendError
from turnkeeper.features.channels.adapters import protocol
from turnkeeper.features.channels.adapters.bookmarks import Bookmarks
from turnkeeper.features.channels.adapters.downloads import download
from turnkeeper.features.channels.adapters.parsing import discord as parsing
from turnkeeper.features.channels.adapters.protocol import Attachment, Button, ChannelError, Inbox, Pace, Quote
from turnkeeper.features.channels.adapters.uploads import UPLOAD_TIMEOUT, Upload
from turnkeeper.features.channels.chats import Chat
from turnkeeper.features.channels.settings import ChannelSettings
from turnkeeper.features.channels.splitting import utf16_length
from turnkeeper.store.blobs.spool import Spool
from turnkeeper.system.http import Connector, LazySession, failure, never_left

_QUIET_SECONDS = 20
_MOST_MISSED = 500  # messages of one chat
_TRANSIENT = (40004, 40062, 40333)  # sending is off for a while; a rate limit; a block by Cloudflare
_LARGEST_BOOSTED_FILE = 100 << 20
_SUPPRESS_EMBEDS, _IS_VOICE_MESSAGE = 1 << 2, 1 << 13
_LEVEL_WAVEFORM = base64.b64encode(bytes([128] * 64)).decode()  # one is required, and a true one would need a decoder
_FAILURES = (discord.DiscordException, aiohttp.ClientError, OSError)
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False  # it joins no voice channel


class _Client(discord.Client):
    """Puts events in one queue, so that they are stored in order. None marks a new connection."""

    def __init__(self, reads_content: bool, connector: aiohttp.BaseConnector) -> None:
        intents = discord.Intents(guilds=True, messages=True, message_content=reads_content)
        quiet = discord.AllowedMentions.none()
        super().__init__(
            intents=intents, allowed_mentions=quiet, max_messages=None, max_ratelimit_timeout=30, connector=connector
        )
        self.events: asyncio.Queue[discord.Message | discord.Interaction | None] = asyncio.Queue()

    async def on_connect(self) -> None:
        self.events.put_nowait(None)

    async def on_message(self, message: discord.Message) -> None:
        self.events.put_nowait(message)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        self.events.put_nowait(interaction)


class Discord(protocol.Platform):
    limit = 2000
    is_idempotent = False  # a nonce is remembered for a few minutes only
    typing_seconds = 10.0

    def __init__(self, settings: ChannelSettings, environment: Mapping[str, str]) -> None:
        self._environment, self._http = environment, LazySession(environment)
        self._settings = settings
        self._client: _Client | None = None
        self._reads_content = True

    def measure(self, markdown: str) -> int:
        return utf16_length(markdown)

    def pace(self, chat: Chat) -> Pace:
        """Discord states a channel's limit only in its responses, and the library keeps to those."""
        return Pace(seconds=1.25, scope=str(chat))

    async def listen(self, inbox: Inbox) -> None:
        try:
            async with Connector(self._environment) as connector, _Client(self._reads_content, connector) as client:
                await self._log_in(client)
                self._client = client
                connection, pump = client.connect(reconnect=False), self._pump(client, inbox)
                tasks = [asyncio.create_task(connection), asyncio.create_task(pump)]
                try:
                    for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                        ended.result()
                finally:
                    self._client = None
                    for task in tasks:
                        task.cancel()
                    await asyncio.gather(*tasks, return_exceptions=True)
        except _FAILURES as error:
            raise self._explain(error) from None

    def _explain(self, error: Exception) -> ChannelError:
        code = error.code if isinstance(error, discord.ConnectionClosed) else None
        if isinstance(error, discord.LoginFailure) or code == 4004:
            return ChannelError("Discord refused the token. Reset it in the developer portal.", needs_a_person=True)
        if code == 4014:
            self._reads_content = False
            return ChannelError("The Message Content intent is off, so in servers only mentions will be read.")
        return ChannelError(f"Discord cannot be reached: {error or type(error).__name__}")

    async def _log_in(self, client: _Client) -> None:
        if base := self._settings.base_url.rstrip("/"):
            Route.BASE = base
        await client.login(self._settings.token)
        if base:
            DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL((await client.http.get_bot_gateway())[1])

    async def _pump(self, client: _Client, inbox: Inbox) -> None:
        bookmarks, event = await Bookmarks.recall(inbox), await client.events.get()
        while True:
            if event is None:
                bookmarks = await Bookmarks.recall(inbox)
                await self._catch_up(client, inbox, bookmarks)
            elif isinstance(event, discord.Message):
                await self._take(client, event, inbox, bookmarks)
            elif press := parsing.press(event):
                await inbox.receive(press)
                with contextlib.suppress(discord.HTTPException):  # it may be too late to stop the button's spinner
                    await event.response.defer()
            while client.events.empty():  # the library's heartbeats end a dead connection
                await bookmarks.note_caught_up(at_once=event is None)
                with contextlib.suppress(TimeoutError):
                    event = await asyncio.wait_for(client.events.get(), _QUIET_SECONDS)
                    break
            else:
                event = client.events.get_nowait()

    async def _catch_up(self, client: _Client, inbox: Inbox, bookmarks: Bookmarks) -> None:
        since = datetime.fromtimestamp(bookmarks.since, UTC)
        for chat in bookmarks.chats:
            with contextlib.suppress(discord.Forbidden, discord.NotFound):
                channel = await client.fetch_channel(int(chat))
                if isinstance(channel, discord.abc.Messageable):
                    async for message in channel.history(limit=_MOST_MISSED, after=since):
                        await self._take(client, message, inbox, bookmarks)

    async def _take(self, client: _Client, message: discord.Message, inbox: Inbox, bookmarks: Bookmarks) -> None:
        me = client.user
        if me is None or message.author.id == me.id or parsing.is_service(message):
            return
        channel: object = message.channel
        if isinstance(channel, discord.PartialMessageable):  # it is not in the library's cache
            channel = await client.fetch_channel(channel.id)
        sender = parsing.sender_of(message.author.id, channel, message.id)
        guild = getattr(channel, "guild", None)
        role = await self._own_role(client, guild.id) if guild and "<@&" in message.content else None
        incoming = parsing.incoming(message, sender, me=me, role=role, origin=_origin(client, message))
        if incoming.is_addressed and await inbox.serves(sender.user):
            await bookmarks.add(str(message.channel.id))
        await inbox.receive(incoming)

    async def _own_role(self, client: _Client, guild: int) -> int | None:
        """The library learns of a server's roles only some time after it has connected."""
        if (known := client.get_guild(guild)) and known.roles:
            return known.self_role.id if known.self_role else None
        with contextlib.suppress(discord.Forbidden, discord.NotFound):
            for role in await client.http.get_roles(guild):
                if client.user and role.get("tags", {}).get("bot_id") == str(client.user.id):
                    return int(role["id"])
        return None

    async def thread_start(self, chat: Chat) -> Quote | None:
        """The first message shares the thread's id. It is in the parent channel or, in a forum, in the thread."""
        if (client := self._client) and client.user:
            for channel in (chat.id, chat.thread):
                with contextlib.suppress(discord.HTTPException):
                    first = await client.get_partial_messageable(int(channel)).fetch_message(int(chat.thread))
                    return None if parsing.is_service(first) else parsing.quote(first, client.user.id)
        return None

    async def fetch(self, attachment: Attachment, into: Spool) -> None:
        await download(self._http(), attachment.reference, {}, into)

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        view = discord.ui.View()
        for button in buttons:
            view.add_item(discord.ui.Button(label=button.label, custom_id=button.data))
        view.stop()  # so that the library does not keep it: a press is an event like any other
        nonce = _nonce(key)
        with self._sending(chat) as channel:
            return str((await channel.send(markdown, nonce=nonce, view=view, silent=quietly, suppress_embeds=True)).id)

    async def largest_file(self, chat: Chat) -> float:
        """A boosted server has a higher limit. Just after connecting, the library does not know the servers yet."""
        client = self._connected()
        if guild := getattr(client.get_channel(int(chat.id)), "guild", None):
            return float(guild.filesize_limit)
        is_unknown = not client.is_ready() or any(one.unavailable for one in client.guilds)
        return _LARGEST_BOOSTED_FILE if is_unknown else discord.utils.DEFAULT_FILE_SIZE_LIMIT_BYTES

    async def send_file(self, chat: Chat, upload: Upload, caption: str, *, key: str) -> None:
        """The request is built here, since the library can send no voice message."""
        attachment = {"id": 0, "filename": upload.name}
        message = {"nonce": _nonce(key), "enforce_nonce": True, "allowed_mentions": {"parse": []}}
        with self._sending(chat) as channel:
            if upload.spoken_seconds is not None and not caption:  # A voice message can have no text.
                spoken = attachment | {"duration_secs": upload.spoken_seconds, "waveform": _LEVEL_WAVEFORM}
                with contextlib.suppress(discord.Forbidden):  # Voice messages need a permission of their own.
                    fields = message | {"flags": _IS_VOICE_MESSAGE, "attachments": [spoken]}
                    return await self._post(channel.id, fields, upload)
            fields = message | {"content": caption, "flags": _SUPPRESS_EMBEDS, "attachments": [attachment]}
            return await self._post(channel.id, fields, upload)

    async def _post(self, channel: int, message: Mapping[str, object], upload: Upload) -> None:
        form: list[dict[str, object]] = [
            {"name": "payload_json", "value": json.dumps(message)},
            {"name": "files[0]", "value": upload.body(), "filename": upload.name},
        ]
        route = Route("POST", "/channels/{channel_id}/messages", channel_id=channel)
        await self._connected().http.request(route, form=form, timeout=UPLOAD_TIMEOUT)

    async def edit(self, chat: Chat, message: str, markdown: str) -> None:
        with self._sending(chat) as channel:
            await channel.get_partial_message(int(message)).edit(content=markdown)

    async def delete(self, chat: Chat, message: str) -> None:
        with self._sending(chat) as channel:
            await channel.get_partial_message(int(message)).delete()

    async def show_typing(self, chat: Chat) -> None:
        with self._sending(chat) as channel:
            await channel.typing()

    async def close(self) -> None:
        await self._http.close()  # the client closes with `listen`

    def _connected(self) -> _Client:
        if self._client is None or self._client.is_closed():
            raise SendError("Discord is not connected.")
        return self._client

    @contextlib.contextmanager
    def _sending(self, chat: Chat) -> Iterator[discord.PartialMessageable]:
        try:
            yield self._connected().get_partial_messageable(int(chat.thread or chat.id))  # a thread is a channel
        except discord.RateLimited as error:
            raise SendError("Discord asks for a pause.", retry_after=error.retry_after) from None
        except discord.HTTPException as error:
            permanent = error.status in (400, 403, 404, 405, 413) and error.code not in _TRANSIENT
            raise SendError(f"Discord answered {error}", permanent=permanent, in_doubt=error.status >= 500) from None
        except (*_FAILURES, RuntimeError) as error:  # RuntimeError: the client was closed meanwhile
            raise SendError(f"No answer from Discord: {failure(error)}", in_doubt=not never_left(error)) from None


def _nonce(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:24]


def _origin(client: _Client, message: discord.Message) -> str:
    """Return the channel that a forward is from. Discord does not say who wrote it."""
    if not (message.message_snapshots and message.reference):
        return ""
    name = getattr(client.get_channel(message.reference.channel_id), "name", None)
    return f"#{name}" if name else f"the Discord channel {message.reference.channel_id}"
