"""Sending to a platform's chats, within its limits."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.delivery.transport import OutboundMessage, SendError
from turnkeeper.features.channels.adapters.protocol import Button, Platform
from turnkeeper.features.channels.chats import ALIASES, Chat, as_typed, parse
from turnkeeper.features.channels.commands import COMMANDS
from turnkeeper.features.channels.requests import (
    FOR_A_MEMBER,
    REPEAT,
    admins_request_text,
    choices_of,
    request_code,
    request_text,
)
from turnkeeper.features.channels.splitting import split

T = TypeVar("T")
_ROOM_FOR_A_MARK = 2 * len(REPEAT)
_MOST_CHOICES = 5


class ChatTransport:
    def __init__(self, channel: str, platform: Platform) -> None:
        self.platform = platform
        self._channel = channel
        self._held_until: dict[str, float] = {}  # by chat: when the pause that the platform asked for ends
        self._next_preview: dict[str, float] = {}  # by the scope of a rate limit

    def retry_seconds(self, address: str) -> float:
        return 0.5

    def parts(self, outbound: OutboundMessage) -> Sequence[str]:
        if outbound.pending and outbound.turn and outbound.is_for_an_admin:
            return self.split(admins_request_text(outbound.turn, outbound.pending, self._channel))
        if outbound.pending:
            return self.split(request_text(outbound.pending, self._channel))
        notice = outbound.turn and outbound.turn.notice
        if notice and outbound.text.endswith(notice):  # only the notice is rewritten, not the model's answer
            typed = as_typed(notice, self._channel, COMMANDS.keys() | ALIASES)
            return self.split(outbound.text.removesuffix(notice) + typed)
        return self.split(outbound.text)

    def split(self, markdown: str) -> list[str]:
        return split(markdown, self.platform.limit - _ROOM_FOR_A_MARK, self.platform.measure)

    async def send(self, outbound: OutboundMessage, index: int, part: str, *, may_repeat: bool) -> None:
        try:
            chat = parse(self._channel, outbound.address)
        except InvalidInputError as error:
            raise SendError(str(error), permanent=True) from None
        text = REPEAT + part if may_repeat and not self.platform.is_idempotent else part
        buttons = _buttons(outbound) if outbound.pending and index == len(self.parts(outbound)) - 1 else ()
        self._use_up_preview(chat)
        await self.paced(chat, lambda: self.platform.send(chat, text, key=f"{outbound.id}-{index}", buttons=buttons))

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


def _buttons(outbound: OutboundMessage) -> list[Button]:
    pending = outbound.pending
    assert pending and outbound.turn
    if outbound.is_for_an_admin:
        code = request_code(outbound.turn.id, pending)
        return [Button(label, f"{FOR_A_MEMBER} {code} {label.lower()}") for label in ("Approve", "Deny")]
    if pending.needs_admin:
        return []
    if pending.kind == "approval":
        labels = ("Approve", "Always", "Deny") if pending.rules else ("Approve", "Deny")
        return [Button(label, f"{pending.id} {label.lower()}") for label in labels]
    choices = enumerate(choices_of(pending)[:_MOST_CHOICES])
    return [Button(one_line(choice, 60) or str(place + 1), f"{pending.id} {place}") for place, choice in choices]
