"""A delivery as a chat gets it: its text, then its files, and then its spoken form."""

from collections.abc import Sequence
from enum import Enum, auto

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.files import SentFile
from turnkeeper.core.text import one_line
from turnkeeper.delivery.transport import OutboundMessage, SendError
from turnkeeper.features.channels.adapters.protocol import Button
from turnkeeper.features.channels.chats import ALIASES, as_typed, parse
from turnkeeper.features.channels.commands import COMMANDS
from turnkeeper.features.channels.pacing import PacedPlatform
from turnkeeper.features.channels.requests import (
    FOR_A_MEMBER,
    admins_request_text,
    choices_of,
    request_code,
    request_text,
)
from turnkeeper.features.channels.sent_files import FileSender
from turnkeeper.features.channels.spoken_replies import SpokenReplies
from turnkeeper.gateway.gateway import Gateway

_MOST_CHOICES = 5


class _Closing(Enum):
    """The parts that end a delivery. Either may find that it has nothing to do."""

    SPEECH = auto()
    MISSING_FILES = auto()


Part = str | SentFile | _Closing


class ChatTransport:
    def __init__(self, gateway: Gateway, channel: str, paced: PacedPlatform) -> None:
        self.platform = paced.platform
        self._channel, self._paced = channel, paced
        self._files = FileSender(gateway, channel, paced)
        self._speech = SpokenReplies(gateway.engine, channel, paced)

    def retry_seconds(self, address: str) -> float:
        return 0.5

    def parts(self, outbound: OutboundMessage) -> Sequence[Part]:
        parts: list[Part] = [*self._paced.split(self._text(outbound))]
        for sent in outbound.files:
            beside = self._files.caption_of(sent)
            parts += [sent, *self._paced.split("" if beside else sent.caption)]
        if outbound.files:  # Speech has its place even while it is off, so that a change of settings moves no part.
            return [*parts, _Closing.SPEECH, _Closing.MISSING_FILES]
        return [*parts, _Closing.SPEECH] if self._speech.may_follow(outbound) else parts

    def _text(self, outbound: OutboundMessage) -> str:
        if outbound.pending and outbound.turn and outbound.is_for_an_admin:
            return admins_request_text(outbound.turn, outbound.pending, self._channel)
        if outbound.pending:
            return request_text(outbound.pending, self._channel)
        notice = outbound.turn and outbound.turn.notice
        if notice and outbound.text.endswith(notice):  # only the notice is rewritten, not the model's answer
            return outbound.text.removesuffix(notice) + as_typed(notice, self._channel, COMMANDS.keys() | ALIASES)
        return outbound.text

    async def send(self, outbound: OutboundMessage, index: int, part: Part, *, may_repeat: bool) -> None:
        try:
            chat = parse(self._channel, outbound.address)
        except InvalidInputError as error:
            raise SendError(str(error), permanent=True) from None
        match part:
            case str():
                buttons = _buttons(outbound) if outbound.pending and index == len(self.parts(outbound)) - 1 else ()
                await self._paced.send_text(
                    chat, part, f"{outbound.id}-{index}", may_repeat=may_repeat, buttons=buttons
                )
            case SentFile():
                await self._files.send(outbound, chat, part, may_repeat=may_repeat)
            case _Closing.SPEECH:
                await self._speech.send(outbound, chat, may_repeat=may_repeat)
            case _Closing.MISSING_FILES:
                await self._files.send_missing(outbound, chat, may_repeat=may_repeat)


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
