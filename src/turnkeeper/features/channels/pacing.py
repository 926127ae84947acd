"""Sending to a platform's chats, within its limits on length and rate."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from turnkeeper.delivery.transport import SendError
from turnkeeper.features.channels.adapters.protocol import Button, Platform
from turnkeeper.features.channels.adapters.uploads import Upload
from turnkeeper.features.channels.chats import Chat
from turnkeeper.features.channels.requests import REPEAT
from turnkeeper.features.channels.splitting import split

T = TypeVar("T")
_ROOM_FOR_A_MARK = 2 * len(REPEAT)
_STALL_SECONDS = 100


class PacedPlatform:
    """Answers, files and previews share one of these, and so they share the platform's pauses."""

    def __init__(self, platform: Platform) -> None:
        self.platform = platform
        self._held_until: dict[str, float] = {}  # by chat: when the pause that the platform asked for ends
        self._next_preview: dict[str, float] = {}  # by the scope of a rate limit

    def split(self, markdown: str) -> list[str]:
        return split(markdown, self.platform.limit - _ROOM_FOR_A_MARK, self.platform.measure)

    def fits_as_caption(self, markdown: str) -> bool:
        return self.platform.measure(markdown) <= self.platform.caption_limit - _ROOM_FOR_A_MARK

    async def send_text(
        self, chat: Chat, markdown: str, key: str, *, may_repeat: bool, buttons: Sequence[Button] = ()
    ) -> None:
        text = self._marked(markdown, may_repeat)
        self._use_up_preview(chat)
        await self.paced(chat, lambda: self.platform.send(chat, text, key=key, buttons=buttons))

    async def send_file(self, chat: Chat, upload: Upload, caption: str, key: str, *, may_repeat: bool) -> None:
        """An upload may be slow, but it must keep moving."""
        text, loop = self._marked(caption, may_repeat).rstrip(), asyncio.get_running_loop()

        def note_progress() -> None:
            with contextlib.suppress(RuntimeError):  # The body may still be moving after an early answer.
                stall.reschedule(loop.time() + _STALL_SECONDS)

        self._use_up_preview(chat)
        watched = replace(upload, on_progress=note_progress)
        try:
            async with asyncio.timeout(_STALL_SECONDS) as stall:
                await self.paced(chat, lambda: self.platform.send_file(chat, watched, text, key=key))
        except TimeoutError:
            raise SendError(f"The upload stood still for {_STALL_SECONDS:g} seconds.", in_doubt=True) from None

    def _marked(self, markdown: str, may_repeat: bool) -> str:
        return REPEAT + markdown if may_repeat and not self.platform.is_idempotent else markdown

    def claim_preview(self, chat: Chat) -> bool:
        """Reserve room for a preview in the platform's rate limit. Return False if there is none now."""
        if time.monotonic() < self._next_preview.get(self.platform.pace(chat).scope, 0):
            return False
        self._use_up_preview(chat)
        return True

    def _use_up_preview(self, chat: Chat) -> None:
        pace, now = self.platform.pace(chat), time.monotonic()
        self._next_preview = {scope: at for scope, at in self._next_preview.items() if at > now}
        self._next_preview[pace.scope] = now + pace.seconds

    async def paced(self, chat: Chat, call: Callable[[], Awaitable[T]]) -> T:
        """Make the call, unless the platform has asked for a pause in this chat. Previews obey the pause too."""
        if (left := self._held_until.get(chat.id, 0) - time.monotonic()) > 0:
            raise SendError("The platform has asked for a pause.", retry_after=left)
        self._held_until.pop(chat.id, None)
        try:
            return await call()
        except SendError as error:
            if error.retry_after:
                self._held_until[chat.id] = time.monotonic() + error.retry_after
            raise
