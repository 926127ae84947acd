import json
import time
from typing import ClassVar

from aiohttp import web

from tests.features.channels.fakes.base import Fake, Shown

CHANNELS = {"dm": "11", "group": "22", "thread": "33"}
PLACES = {number: place for place, number in CHANNELS.items()}
THREAD = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": "2026-01-01T00:00:00+00:00"}


def user(number):
    return {"id": number, "username": f"user{number}", "discriminator": "0", "avatar": None, "global_name": "Ulla"}


def reply(body, status=200):
    """The library takes no charset in the type, and a 429 without Via for a ban."""
    headers = {"Content-Type": "application/json", "Via": "1"}
    return web.Response(body=json.dumps(body).encode(), status=status, headers=headers)


class FakeDiscord(Fake):
    name, token, user, stranger, limit = "discord", "discord-token-0123456789", "42", "666", 2000
    sessions: ClassVar = {"dm": "discord:11", "group": "discord:22", "thread": "discord:22:33"}
    rendered = "**Bold** [link](https://example.org) `a < b`"

    def __init__(self):
        super().__init__()
        self.said, self.nonces, self._socket = [], {}, None

    def pings(self, shown):
        return shown.fields.get("allowed_mentions") != {"parse": []}

    def _channel(self, place):
        if place == "dm":
            return {"id": "11", "type": 1, "recipients": [user(self.user)]}
        channel = {"id": CHANNELS[place], "type": 0, "guild_id": "1", "name": place, "position": 0}
        thread = {
            "type": 11,
            "parent_id": "22",
            "owner_id": "42",
            "message_count": 0,
            "member_count": 1,
            "thread_metadata": THREAD,
        }
        return channel | (thread if place == "thread" else {})

    def _message(self, place, author, text):
        number = (int(time.time() * 1000) - 1_420_070_400_000 << 22) + next(self._numbers)
        message = {"id": str(number), "channel_id": CHANNELS[place], "author": user(author), "content": text, "type": 0}
        message |= {"attachments": [], "embeds": [], "edited_timestamp": None}
        return message if place == "dm" else message | {"guild_id": "1"}

    async def say(self, text, place="dm", *, user=None, mention=False, reply=False, file=None, voice=False, **fields):
        message = self._message(place, user or self.user, "<@7> " * mention + text)
        if reply:
            quoted = self._message(place, "7", "Earlier.")
            message |= {"type": 19, "message_reference": {"channel_id": CHANNELS[place]}, "referenced_message": quoted}
        if file:
            self.files["f"] = file[1]
            attachment = {"id": "5", "filename": file[0], "size": len(file[1]), "url": f"{self.url}/f", "proxy_url": ""}
            message |= {"attachments": [attachment], "flags": 8192 * voice}
        self.said.append(message | fields)
        await self.repeat()

    async def repeat(self):
        await self._dispatch("MESSAGE_CREATE", self.said[-1])

    async def press(self, shown, label, user=None):
        message = self._message(shown.place, user or self.user, "")
        press = {
            "id": message["id"],
            "application_id": "7",
            "type": 3,
            "token": "t",
            "version": 1,
            "user": message["author"],
        }
        press |= {"channel": self._channel(shown.place), "attachment_size_limit": 1}
        data = {"custom_id": shown.buttons[label], "component_type": 2}
        await self._dispatch("INTERACTION_CREATE", press | {"data": data})

    async def _dispatch(self, event, data):
        if self._socket is not None and not self._socket.closed:
            await self._socket.send_json({"op": 0, "t": event, "s": next(self._numbers), "d": data})

    async def _connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 40_000}})
        try:
            async for frame in socket:
                if frame.json()["op"] == 2:
                    self._socket = socket
                    ready = {"user": user("7"), "guilds": [], "session_id": "s", "resume_gateway_url": self.url}
                    await self._dispatch("READY", ready)
        finally:
            self._socket = None if self._socket is socket else self._socket
        return socket

    async def handle(self, request):
        if request.path in ("/", "/f"):
            return await self._connect(request) if request.path == "/" else web.Response(body=self.files["f"])
        if request.path.startswith("/interactions/"):
            return reply({"interaction": {"id": "1", "type": 3}})
        if request.headers.get("Authorization") != f"Bot {self.token}":
            return reply({"message": "401: Unauthorized"}, 401)
        if request.path.startswith("/channels/"):
            _, _, channel, *rest = request.path.split("/")
            return await self._in_channel(request, PLACES[channel], rest)
        if request.path == "/guilds/1/roles":
            return reply([{"id": "70", "tags": {"bot_id": "7"}}, {"id": "80", "tags": {"bot_id": "8"}}, {"id": "90"}])
        application = {"id": "7", "name": "bot", "description": "", "icon": None, "owner": user("42"), "verify_key": ""}
        application |= {"bot_public": False, "bot_require_code_grant": False}
        gateway = {"url": self.url.replace("http", "ws"), "shards": 1, "session_start_limit": {}}
        return reply({"/users/@me": user("7"), "/gateway/bot": gateway}.get(request.path, application))

    def _show_file(self, request, place, form):
        fields, name = json.loads(form["payload_json"]), form["files[0]"].filename
        with form["files[0]"].file as file:
            data = file.read()
        if isinstance(fault := self.upload_fault(name, data), tuple):
            return self.refuse(*fault)
        text, is_voice = fields.get("content", ""), fields["flags"] & 8192
        if len(text) > self.limit or (is_voice and (text or not fields["attachments"][0]["duration_secs"])):
            return reply({"message": "Invalid Form Body", "code": 50035}, 400)
        sent = self._message(place, "7", text)
        number = self.nonces.setdefault(fields["nonce"], sent["id"]) if fields["enforce_nonce"] else sent["id"]
        self.messages.setdefault(number, Shown(place, text, fields, {}, name, data, "voice" if is_voice else ""))
        return self.hang_up(request) if fault == "lost receipt" else reply(sent)

    async def _in_channel(self, request, place, rest):
        if not rest:
            return reply(self._channel(place))
        if request.method == "GET" and rest[1:]:
            return reply(self._message("group", self.stranger, "The first word."))
        if request.method == "GET":
            after = int(request.query["after"])
            here = [one for one in self.said if one["channel_id"] == CHANNELS[place]]
            return reply([one for one in reversed(here) if int(one["id"]) > after])
        if rest == ["typing"]:
            self.typing.append(place)
            return web.Response(status=204)
        if request.method == "DELETE":
            del self.messages[rest[1]]
            return web.Response(status=204)
        if request.content_type == "multipart/form-data":
            return self._show_file(request, place, await request.post())
        return self._show(request, place, rest, await request.json())

    def _show(self, request, place, rest, fields):
        fault, sent = self.take_fault(fields["content"]), self._message(place, "7", fields["content"])
        if isinstance(fault, tuple):
            return self.refuse(*fault)
        if fault == "flood":
            return reply({"retry_after": 0.05, "global": False}, 429)
        if fault == "forbidden" or len(fields["content"].encode("utf-16-le")) > 2 * self.limit:
            return reply({"message": "No.", "code": 50007}, 403)
        sent["id"] = rest[1] if rest[1:] else self.nonces.setdefault(fields["nonce"], sent["id"])
        rows = fields.get("components") or ()
        buttons = {one["label"]: one["custom_id"] for row in rows for one in row["components"]}
        if rest[1:] or sent["id"] not in self.messages:  # a repeated nonce shows nothing new
            self.messages[sent["id"]] = Shown(place, fields["content"], fields, buttons)
        self.history.append(fields["content"])
        return self.hang_up(request) if fault == "lost receipt" else reply(sent)
