import html
import json
import re
import time
from typing import ClassVar

from aiohttp import web

from tests.features.channels.fakes.base import Fake, Shown

BOT = {"id": 123456, "is_bot": True, "first_name": "Bot", "username": "the_bot"}
KINDS = {"sendDocument": "file", "sendPhoto": "picture", "sendAudio": "audio", "sendVoice": "voice"}
FORUM = {"id": -1001, "type": "supergroup", "is_forum": True}


def refusal(code, description, **parameters):
    body = {"ok": False, "error_code": code, "description": description, "parameters": parameters}
    return web.json_response(body, status=code)


def place_of(fields):
    return "dm" if int(fields["chat_id"]) > 0 else "thread" if "message_thread_id" in fields else "group"


class FakeTelegram(Fake):
    name, token, user, stranger, limit = "telegram", "123456:" + "t" * 35, "42", "666", 4096
    sessions: ClassVar = {"dm": "telegram:42", "group": "telegram:-1001", "thread": "telegram:-1001:7"}
    rendered = '<b>Bold</b> <a href="https://example.org">link</a> <code>a &lt; b</code>'

    def __init__(self):
        super().__init__()
        self.updates = []

    def pings(self, shown):
        if shown.name:
            return bool(re.search(r'@\w|href="tg://', re.sub("<code>.*?</code>", "", shown.fields.get("caption", ""))))
        return "tg://" in "".join(re.findall('href="[^"]*"', shown.fields["text"]))

    def _message(self, place, user):
        chat = {"id": int(user), "type": "private"} if place == "dm" else FORUM
        topic = {"message_thread_id": 7, "is_topic_message": True} if place == "thread" else {}
        sender = {"id": int(user), "is_bot": False, "first_name": "Ulla"}
        return {"message_id": next(self._numbers), "date": int(time.time()), "chat": chat, "from": sender, **topic}

    async def say(
        self, text, /, place="dm", *, user=None, mention=False, reply=False, file=None, voice=False, **fields
    ):
        message = self._message(place, user or self.user)
        message["caption" if file else "text"] = "@the_bot " * mention + text
        if reply:
            message["reply_to_message"] = self._message(place, self.user) | {"from": BOT, "text": "Earlier."}
        if file:
            self.files["f"] = file[1]
            message["voice" if voice else "document"] = {
                "file_id": "f",
                "file_unique_id": "u",
                "duration": 1,
                "file_name": file[0],
            }
        self._last = {"message": message | fields}
        await self.repeat()

    async def repeat(self):
        self.updates.append({"update_id": next(self._numbers), **self._last})
        self.announce()

    async def press(self, shown, label, user=None):
        message = self._message(shown.place, user or self.user)
        query = {"id": str(next(self._numbers)), "from": message["from"], "chat_instance": "c", "message": message}
        self._last = {"callback_query": query | {"data": shown.buttons[label]}}
        await self.repeat()

    async def handle(self, request):
        if self.token not in request.path:
            return refusal(401, "Unauthorized")
        if request.path.startswith("/file/"):
            return web.Response(body=self.files["f"])
        method, fields, result = request.path.rpartition("/")[2], dict(await request.post()), True
        if method == "getUpdates":
            self.updates[:] = [one for one in self.updates if one["update_id"] >= int(fields.get("offset", 0))]
            if not self.updates and float(fields.get("timeout", 0)):
                await self.wait_for_news()
            result = self.updates
        elif method in ("sendMessage", "editMessageText"):
            return self._show(request, fields)
        elif method in KINDS:
            return self._show_file(request, KINDS[method], fields.pop(method.removeprefix("send").lower()), fields)
        elif method == "deleteMessage":
            del self.messages[int(fields["message_id"])]
        elif method == "sendChatAction":
            self.typing.append(fields)
        fixed = {"getMe": BOT, "getFile": {"file_id": "f", "file_unique_id": "u", "file_path": "f"}}
        return web.json_response({"ok": True, "result": fixed.get(method, result)})

    def _show_file(self, request, kind, file, fields):
        with file.file:
            data, caption = file.file.read(), html.unescape(re.sub("<[^>]*>", "", fields.get("caption", "")))
        if isinstance(fault := self.upload_fault(file.filename, data), tuple):
            return self.refuse(*fault)
        if not data or len(caption.encode("utf-16-le")) > 2048:
            return refusal(400, "Bad Request: it is wrong")
        self.messages[next(self._numbers)] = Shown(place_of(fields), caption, fields, {}, file.filename, data, kind)
        sent = self._message(place_of(fields), self.user)
        return self.hang_up(request) if fault == "lost receipt" else web.json_response({"ok": True, "result": sent})

    def _show(self, request, fields):
        text = html.unescape(re.sub("<[^>]*>", "", fields["text"])) if "parse_mode" in fields else fields["text"]
        fault = self.take_fault(text)
        if isinstance(fault, tuple):
            return self.refuse(*fault)
        if len(text.encode("utf-16-le")) > 2 * self.limit or fields.get("message_thread_id") == "1":
            return refusal(400, "Bad Request: it is wrong")
        refusals = {"flood": (429, "Too Many Requests"), "forbidden": (403, "Forbidden: bot was blocked by the user")}
        refusals["markup"] = 400, "Bad Request: can't parse entities"
        if fault in refusals:
            return refusal(*refusals[fault], **{"retry_after": 1} if fault == "flood" else {})
        number = int(fields.get("message_id") or next(self._numbers))
        place = place_of(fields)
        rows = json.loads(fields.get("reply_markup", "{}")).get("inline_keyboard", [])
        self.messages[number] = Shown(place, text, fields, {one["text"]: one["callback_data"] for (one,) in rows})
        self.history.append(fields["text"])
        sent = self._message(place, self.user) | {"message_id": number}
        return self.hang_up(request) if fault == "lost receipt" else web.json_response({"ok": True, "result": sent})
