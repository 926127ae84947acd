"""Answering a voice note with a voice message too. The text has been sent by then, so a failure is only logged."""

import logging

from turnkeeper.core.errors import TurnkeeperError
from turnkeeper.delivery.transport import OutboundMessage, SendError
from turnkeeper.features.channels import speech
from turnkeeper.features.channels.adapters.protocol import ChannelError
from turnkeeper.features.channels.adapters.uploads import Upload
from turnkeeper.features.channels.chats import Chat
from turnkeeper.features.channels.composing import was_spoken
from turnkeeper.features.channels.pacing import PacedPlatform
from turnkeeper.features.channels.settings import VOICE
from turnkeeper.runtime.engine import Engine
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service
from turnkeeper.system.threads import in_thread

log = logging.getLogger(__name__)


class SpokenReplies:
    def __init__(self, engine: Engine, channel: str, paced: PacedPlatform) -> None:
        self._engine, self._channel, self._paced = engine, channel, paced
        self._settings, self._service = VOICE.of(engine.home.settings), Service(engine, Principal(channel))

    def may_follow(self, outbound: OutboundMessage) -> bool:
        turn = outbound.turn
        return bool(self._settings.speak and turn and turn.origin == self._channel and turn.answer)

    async def send(self, outbound: OutboundMessage, chat: Chat, *, may_repeat: bool) -> None:
        """A voice message cannot be marked as a repeat, so one that may have arrived is not sent again."""
        if not self.may_follow(outbound) or (may_repeat and not self._paced.platform.is_idempotent):
            return
        try:
            if words := await self._words(outbound, chat):
                await self._say(chat, words, f"{outbound.id}-speech")
        except (ChannelError, SendError, TurnkeeperError) as error:
            if isinstance(error, SendError) and error.retry_after:  # The chat's next message has to wait anyway.
                raise
            log.warning("Delivery %s has no spoken reply. %s", outbound.id, self._engine.vault.scanner.mask(str(error)))

    async def _words(self, outbound: OutboundMessage, chat: Chat) -> str:
        """Empty unless the turn began with a voice note in this chat."""
        assert outbound.turn and outbound.turn.answer
        accepted = await self._service.accepted(outbound.turn.id)
        if not was_spoken(accepted.message) or accepted.sender.chat != chat.id:
            return ""
        return await in_thread(speech.words_of, outbound.turn.answer.text, self._engine.vault.scanner)

    async def _say(self, chat: Chat, words: str, key: str) -> None:
        recording = await speech.speak(self._settings, self._engine.home.environment, words)
        with self._engine.blobs.spool() as spool:
            await spool.add(recording.data)
            upload = Upload(spool.rewound(), "reply.ogg", "audio/ogg", spool.size, recording.seconds)
            await self._paced.send_file(chat, upload, "", key, may_repeat=False)
