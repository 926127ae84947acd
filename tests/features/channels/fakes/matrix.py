import json
import time
from typing import ClassVar

from aiohttp import web

from tests.features.channels.fakes.base import Fake, Shown

BOT, DIRECT, GROUP = "@bot:test", "!direct:test", "!group:test"
TIMELINE = 2  # so that a third missed message has to be paged for
KINDS = {"m.file": "file", "m.image": "picture", "m.audio": "audio"}


def place_of(room, content):
    is_thread = content.get("m.relates_to", {}).get("rel_type") == "m.thread"
    return "dm" if room == DIRECT else "thread" if is_thread else "group"


class FakeMatrix(Fake):
    name, token, user, stranger, limit = "matrix", "syt_matrix_token_0123456789", "@me:test", "@other:test", 32_000
    sessions: ClassVar = {"dm": f"matrix:{DIRECT}", "group": f"matrix:{GROUP}", "thread": f"matrix:{GROUP}:$root"}
    rendered = '<p><strong>Bold</strong> <a href="https://example.org">link</a> <code>a &lt; b</code></p>'
    has_buttons = False

    def __init__(self):
        super().__init__()
        self._media = {}
        self.shared = {GROUP}  # the rooms that have a third member
        self.said, self.earlier = [], {"msgtype": "m.text", "body": "Earlier."}

    def pings(self, shown):
        return "@room" in shown.fields["body"] or shown.fields["m.mentions"] != {}

    def _event(self, user, content):
        event = {"type": "m.room.message", "event_id": f"${next(self._numbers)}", "sender": user, "content": content}
        return event | {"origin_server_ts": int(time.time() * 1000)}

    async def say(self, text, place="dm", *, user=None, mention=False, reply=False, file=None, voice=False, **fields):
        content = {"msgtype": "m.text", "body": "Bot: " * mention + text, "m.mentions": {"user_ids": [BOT] * mention}}
        relation = {"rel_type": "m.thread", "event_id": "$root"} if place == "thread" else {}
        content["m.relates_to"] = relation | ({"m.in_reply_to": {"event_id": "$bots"}} if reply else {})
        if file:
            self.files["f"] = file[1]
            content |= {
                "msgtype": "m.audio" if voice else "m.file",
                "url": "mxc://test/f",
                "filename": file[0],
                "body": text or file[0],
            }
        kind = fields.pop("type", "m.room.message")
        event = self._event(user or self.user, content | fields) | {"type": kind}
        self.said.append((DIRECT if place == "dm" else GROUP, event))
        self.announce()

    async def repeat(self):
        self.said.append(self.said[-1])
        self.announce()

    async def _sync(self, request):
        since = int(request.query.get("since", 0))
        if since == len(self.said) and int(request.query.get("timeout", 0)):
            await self.wait_for_news()
        rooms = {}
        for room in {room for room, _ in self.said[since:]}:
            places = [n for n in range(since, len(self.said)) if self.said[n][0] == room]
            timeline = {"events": [self.said[n][1] for n in places[-TIMELINE:]], "limited": len(places) > TIMELINE}
            rooms[room] = {"timeline": timeline | {"prev_batch": str(places[-TIMELINE:][0])}}
        return {"next_batch": str(len(self.said)), "rooms": {"join": rooms}}

    async def handle(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.json_response({"errcode": "M_UNKNOWN_TOKEN", "error": "Invalid token"}, status=401)
        match request.path.split("/")[4:]:
            case ["media", "config"]:
                result = {"m.upload.size": 50_000_000}
            case ["upload"]:
                return await self._take_upload(request)
            case ["media", *_]:
                return web.Response(body=self.files["f"])
            case ["sync"]:
                result = await self._sync(request)
            case ["rooms", room, "send", _, transaction]:
                content = await request.json()
                return (self._show_file if "url" in content else self._show)(request, room, f"${transaction}", content)
            case ["rooms", room, *rest]:
                result = self._of_room(request, room, rest)
            case _:
                result = {"user_id": BOT}
        return web.json_response(result)

    def _of_room(self, request, room, rest):
        match rest:
            case ["joined_members"]:
                members = [BOT, self.user] + [self.stranger] * (room in self.shared)
                joined = {one: {"display_name": "Bot" if one == BOT else "Ulla", "avatar_url": None} for one in members}
                return {"joined": joined}
            case ["messages"] if not request.query["from"].startswith("+"):  # a server may give an empty page
                return {"chunk": [], "start": request.query["from"], "end": f"+{request.query['from']}"}
            case ["messages"]:
                missed = self.said[int(request.query["to"]) : int(request.query["from"])]
                return {
                    "chunk": [event for where, event in reversed(missed) if where == room],
                    "start": request.query["from"],
                }
            case ["event", "$root"]:
                return self._event(self.stranger, {"msgtype": "m.text", "body": "The first word."})
            case ["event", _]:
                return self._event(BOT, self.earlier)
            case ["redact", event, _]:
                del self.messages[event]
            case _:
                self.typing.append(room)
        return {"event_id": "$done"} if rest[0] == "redact" else {}

    async def _take_upload(self, request):
        data, url = await request.read(), f"mxc://test/{next(self._numbers)}"
        if isinstance(fault := self.upload_fault(request.query["filename"], data), tuple):
            return self.refuse(*fault)
        self._media[url] = data, fault
        return web.json_response({"content_uri": url})

    def _show_file(self, request, room, event, content):
        (data, fault), name = self._media[content["url"]], content["filename"]
        kind = "voice" if "org.matrix.msc3245.voice" in content else KINDS[content["msgtype"]]
        caption = "" if content["body"] == name else content["body"]
        self.messages.setdefault(event, Shown(place_of(room, content), caption, content, {}, name, data, kind))
        return self.hang_up(request) if fault == "lost receipt" else web.json_response({"event_id": event})

    def _show(self, request, room, event, content):
        fault, relation = self.take_fault(content["body"]), content.get("m.relates_to", {})
        if isinstance(fault, tuple):
            return self.refuse(*fault)
        if fault == "flood":
            refusal = {"errcode": "M_LIMIT_EXCEEDED", "error": "Slow.", "retry_after_ms": 50}
            return web.json_response(refusal, status=429)
        if fault == "forbidden" or len(json.dumps(content)) > 65_000:
            return web.json_response({"errcode": "M_FORBIDDEN", "error": "No."}, status=403)
        target = relation["event_id"] if "m.new_content" in content else event
        self.messages[target] = Shown(place_of(room, content), content["body"], content)
        self.history.append(content["formatted_body"])
        return self.hang_up(request) if fault == "lost receipt" else web.json_response({"event_id": event})
