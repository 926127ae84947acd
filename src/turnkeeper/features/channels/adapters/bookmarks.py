"""Where to catch up from on a platform that does not replay messages: the chats in use, and when we last listened."""

import json
import time
from typing import Self

from turnkeeper.features.channels.adapters.protocol import Inbox

_MOST_CHATS = 50
_OVERLAP = 120  # seconds that are read again, since a dead connection is noticed late
_OLDEST_SECONDS = 7 * 86_400
_SECONDS_BETWEEN_MARKS = 20


class Bookmarks:
    def __init__(self, inbox: Inbox, chats: list[str], listened_at: float) -> None:
        self.chats = chats
        self.since = max(listened_at - _OVERLAP, time.time() - _OLDEST_SECONDS)
        self._inbox, self._listened_at = inbox, listened_at

    @classmethod
    async def recall(cls, inbox: Inbox) -> Self:
        chats = json.loads(await inbox.recall("chats") or "[]")
        return cls(inbox, chats, listened_at=float(await inbox.recall("time") or time.time()))

    async def add(self, chat: str) -> None:
        if chat not in self.chats[-_MOST_CHATS // 2 :]:
            self.chats = [*(other for other in self.chats if other != chat), chat][-_MOST_CHATS:]
            await self._inbox.remember("chats", json.dumps(self.chats))

    async def note_caught_up(self, *, at_once: bool = False) -> None:
        """Record that every message up to now has been received."""
        self._inbox.report_connected()
        if at_once or time.time() - self._listened_at >= _SECONDS_BETWEEN_MARKS:
            self._listened_at = time.time()
            await self._inbox.remember("time", repr(self._listened_at))
