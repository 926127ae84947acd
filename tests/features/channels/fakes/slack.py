import html
import json
import re
import time
from typing import ClassVar

from aiohttp import web

from tests.features.channels.fakes.base import Fake, Shown

THREAD = "1700000000.000100"


class FakeSlack(Fake):
    name, token, user, stranger, limit = "slack", "xoxb-slack-token-0123456789", "U42", "U666", 3000
    sessions: ClassVar = {"dm": "slack:D1", "group": "slack:C1", "thread": f"slack:C1:{THREAD}"}
    rendered = "*Bold* <https://example.org|link> `a &lt; b`"
    shows_typing = False

    def __init__(self):
        super().__init__()
        self.said, self.unacknowledged, self._socket = [], set(), None
        self.may_upload, self._begun = True, {}

    def config(self, token=None):
        return super().config(token) + 'app_token = "xapp-app-token-0123456789"\n'

    def pings(self, shown):
        if shown.name:
            return bool(re.search(r"<[!@#]|@\w", shown.fields.get("initial_comment", "")))
        return bool(re.search("<[!@#]", shown.fields["text"]) or shown.fields.get("link_names"))

    def _ts(self):
        return f"{int(time.time())}.{next(self._numbers):06}"

    def _where(self, place):
        return {"channel": "D1" if place == "dm" else "C1"} | ({"thread_ts": THREAD} if place == "thread" else {})

    async def say(
        self, text, /, place="dm", *, user=None, mention=False, reply=False, file=None, voice=False, **fields
    ):
        event = {"type": "message", "user": user or self.user, "ts": self._ts(), **self._where(place)}
        event["text"] = "<@UBOT> " * mention + html.escape(text, False)
        if reply:
            event["parent_user_id"] = "UBOT"
        if file:
            self.files["f"] = file[1]
            shared = {
                "name": file[0],
                "url_private_download": f"{self.url}/f",
                "subtype": "slack_audio" if voice else None,
            }
            event |= {"subtype": "file_share", "files": [shared]}
        self.said.append(event := event | fields)
        for kind in ("message", "app_mention")[: 1 + mention]:
            await self._envelope("events_api", {"event": event | {"type": kind}})

    async def repeat(self):
        await self._envelope("events_api", {"event": self.said[-1]})

    async def press(self, shown, label, user=None):
        where, action = self._where(shown.place), {"action_ts": self._ts(), "value": shown.buttons[label]}
        press = {"type": "block_actions", "user": {"id": user or self.user}, "channel": {"id": where["channel"]}}
        await self._envelope("interactive", press | {"message": where | {"ts": self._ts()}, "actions": [action]})

    async def _envelope(self, kind, payload):
        if self._socket is not None and not self._socket.closed:
            self.unacknowledged.add(number := str(next(self._numbers)))
            await self._socket.send_json({"type": kind, "envelope_id": number, "payload": payload})

    async def _connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self._socket = socket
        await socket.send_json({"type": "hello"})
        try:
            async for frame in socket:
                self.unacknowledged.remove(frame.json()["envelope_id"])
        finally:
            self._socket = None if self._socket is socket else self._socket
        return socket

    async def handle(self, request):
        method = request.path[1:]
        if method == "socket":
            return await self._connect(request)
        if method.startswith("upload/"):
            return await self._take_upload(request, self._begun[method.removeprefix("upload/")])
        if request.headers["Authorization"] not in (f"Bearer {self.token}", "Bearer xapp-app-token-0123456789"):
            return web.json_response({"ok": False, "error": "invalid_auth"})
        if method == "f":
            return web.Response(body=self.files["f"])
        fields = (
            await request.json()
            if request.content_type == "application/json"
            else {**request.query, **await request.post()}
        )
        return self._call(request, method, fields)

    def _call(self, request, method, fields):
        result = {"user_id": "UBOT", "url": f"{self.url}/socket"}
        if method in ("chat.postMessage", "chat.update"):
            return self._show(request, fields)
        if method == "files.getUploadURLExternal":
            return self._begin_upload(fields)
        if method == "files.completeUploadExternal":
            return self._show_file(request, fields)
        if method == "chat.delete":
            del self.messages[fields["ts"]]
        elif method == "users.info":
            result = {"user": {"profile": {"display_name": "Ulla"}}}
        elif method == "conversations.replies" and fields["ts"] in self.messages and "oldest" not in fields:
            result = {
                "messages": [{"user": "UBOT", "ts": fields["ts"], "text": self.messages[fields["ts"]].fields["text"]}]
            }
        elif method == "conversations.replies" and "oldest" not in fields:
            result = {"messages": [{"user": self.stranger, "ts": THREAD, "text": "The first word."}]}
        elif method.startswith("conversations."):
            here = [
                one
                for one in self.said
                if (one["channel"], one.get("thread_ts")) == (fields["channel"], fields.get("ts"))
            ]
            result = {"messages": [one for one in reversed(here) if float(one["ts"]) > float(fields["oldest"])]}
        return web.json_response({"ok": True, **result})

    def _begin_upload(self, fields):
        if not self.may_upload:
            return web.json_response({"ok": False, "error": "missing_scope", "needed": "files:write"})
        self._begun[file := f"F{next(self._numbers)}"] = fields
        return web.json_response({"ok": True, "file_id": file, "upload_url": f"{self.url}/upload/{file}"})

    async def _take_upload(self, request, file):
        file["data"] = await request.read()
        assert len(file["data"]) == int(file["length"]) and "Authorization" not in request.headers
        file["fault"] = self.upload_fault(file["filename"], file["data"])
        return self.refuse(*file["fault"]) if isinstance(file["fault"], tuple) else web.Response(text="OK")

    def _show_file(self, request, fields):
        file = self._begun.pop(json.loads(fields["files"])[0]["id"])
        place = "dm" if fields["channel_id"] == "D1" else "thread" if "thread_ts" in fields else "group"
        text = html.unescape(fields.get("initial_comment", ""))
        self.messages[self._ts()] = Shown(place, text, fields, {}, file["filename"], file["data"])
        return self.hang_up(request) if file["fault"] == "lost receipt" else web.json_response({"ok": True})

    def _show(self, request, fields):
        fault, ts = self.take_fault(fields["text"]), fields.get("ts") or self._ts()
        if isinstance(fault, tuple):
            return self.refuse(*fault)
        if fault == "flood":
            return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": "0.05"})
        if fault == "forbidden" or len(fields["text"]) > self.limit:
            return web.json_response({"ok": False, "error": "channel_not_found"})
        place = "dm" if fields["channel"] == "D1" else "thread" if "thread_ts" in fields else "group"
        buttons = {
            one["text"]["text"]: one["value"] for block in fields.get("blocks", ()) for one in block.get("elements", ())
        }
        self.messages[ts] = Shown(place, html.unescape(fields["text"]), fields, buttons)
        self.history.append(fields["text"])
        return self.hang_up(request) if fault == "lost receipt" else web.json_response({"ok": True, "ts": ts})
