"""Sending an answer's files to a chat. A file that can never be sent holds up no other part, and is not forgotten.

The outbox stores only a count of parts, so such a file is recorded here as missing. The delivery's last part fails
for good while a file is missing, and when a person retries the delivery, that part sends only the missing files.
"""

import contextlib
from collections.abc import Iterator

from turnkeeper.core.errors import DamageError, NotFoundError, StoreError
from turnkeeper.core.files import SentFile, shown_size
from turnkeeper.core.text import one_line
from turnkeeper.delivery.transport import OutboundMessage, SendError
from turnkeeper.features.channels import queries
from turnkeeper.features.channels.adapters.uploads import Upload
from turnkeeper.features.channels.chats import Chat
from turnkeeper.features.channels.pacing import PacedPlatform
from turnkeeper.gateway.gateway import Gateway
from turnkeeper.runtime.outages import retry_on_outage
from turnkeeper.service.principal import Principal
from turnkeeper.service.service import Service

_REPORTED = ""  # replaces the reason once the delivery has failed with it, so the next try is a person's retry


class _LostError(SendError):
    """The store no longer has the file, so a link to it would be of no use."""


class FileSender:
    def __init__(self, gateway: Gateway, channel: str, paced: PacedPlatform) -> None:
        self._gateway, self._engine, self._channel, self._paced = gateway, gateway.engine, channel, paced
        self._service = Service(gateway.engine, Principal(channel))

    def caption_of(self, sent: SentFile) -> str:
        """Empty for a caption that is too long, which the caller sends as text after the file."""
        return sent.caption if self._paced.fits_as_caption(sent.caption) else ""

    async def send(self, outbound: OutboundMessage, chat: Chat, sent: SentFile, *, may_repeat: bool) -> None:
        """Send the file, or else a note on why it cannot be sent."""
        if refusal := await self._try(outbound, chat, sent, may_repeat):
            for place, text in enumerate(self._paced.split(self._note(sent, refusal))):
                key = f"{outbound.id}-{sent.file.id}-note-{place}"
                await self._paced.send_text(chat, text, key, may_repeat=may_repeat)

    async def send_missing(self, outbound: OutboundMessage, chat: Chat, *, may_repeat: bool) -> None:
        """Raises a permanent SendError that names the files which the chat still lacks."""
        reasons: dict[SentFile, str] = {}
        for sent in outbound.files:
            reason = await self._recall(outbound, sent)
            if reason == _REPORTED:
                refusal = await self._try(outbound, chat, sent, may_repeat)
                reason = self._reason(refusal) if refusal else None
            if reason:
                reasons[sent] = reason
        for sent in reasons:
            await self._remember(outbound, sent, _REPORTED)
        if reasons:
            listed = " ".join(f"{sent.file.filename}: {reason}" for sent, reason in reasons.items())
            raise SendError(f"Only these files were not sent, and a retry sends only them. {listed}", permanent=True)

    async def _try(self, outbound: OutboundMessage, chat: Chat, sent: SentFile, may_repeat: bool) -> SendError | None:
        """Record whether the file is missing, and return the reason if it is. Raises an error that may pass."""
        was_missing = await self._recall(outbound, sent) is not None
        try:
            await self._upload(chat, sent, f"{outbound.id}-{sent.file.id}", may_repeat)
        except SendError as error:
            if not error.permanent:
                raise
            await self._remember(outbound, sent, self._reason(error))
            return error
        if was_missing:
            await self._remember(outbound, sent, None)
        return None

    async def _upload(self, chat: Chat, sent: SentFile, key: str, may_repeat: bool) -> None:
        file, platform, where = sent.file, self._paced.platform, self._channel.title()
        with _as_send_errors():
            stored = await self._service.files.get(file.id)
            if not (file.bytes or platform.takes_empty_files):
                raise SendError(f"It is empty, and {where} takes no empty file.", permanent=True)
            if file.bytes > (most := await self._paced.paced(chat, lambda: platform.largest_file(chat))):
                raise SendError(f"It is over the limit of {shown_size(most)} on {where}.", permanent=True)
            async with self._engine.blobs.opened(stored.blob) as content:
                upload = Upload(content, file.filename, file.media_type, file.bytes)
                await self._paced.send_file(chat, upload, self.caption_of(sent), key, may_repeat=may_repeat)

    def _reason(self, refusal: SendError) -> str:
        return one_line(self._engine.vault.scanner.mask(str(refusal)), 300).rstrip(".:") + "."

    def _note(self, sent: SentFile, refusal: SendError) -> str:
        name = sent.file.filename.replace("`", "'")
        note = f"The file `{name}` ({shown_size(sent.file.bytes)}) was not sent. {self._reason(refusal)}"
        if self._engine.home.settings.server.public_url and not isinstance(refusal, _LostError):
            note += f" You can [download it]({self._gateway.link_to(sent.file.id)}) for a week."
        return f"{note}\n\n{self.caption_of(sent)}"

    def _record_of(self, outbound: OutboundMessage, sent: SentFile) -> tuple[str, str]:
        """The key ends in the turn's session, so that deleting the session deletes the record."""
        assert outbound.turn
        return self._channel, f"missing {outbound.id} {sent.file.id} {outbound.turn.session}"

    async def _recall(self, outbound: OutboundMessage, sent: SentFile) -> str | None:
        return await retry_on_outage(lambda: self._engine.store.read(queries.recall, *self._record_of(outbound, sent)))

    async def _remember(self, outbound: OutboundMessage, sent: SentFile, reason: str | None) -> None:
        channel, key = self._record_of(outbound, sent)
        await retry_on_outage(lambda: self._engine.store.write(queries.remember, channel, key, reason))


@contextlib.contextmanager
def _as_send_errors() -> Iterator[None]:
    try:
        yield
    except NotFoundError:
        raise _LostError("It has been deleted.", permanent=True) from None
    except DamageError:
        raise _LostError("Its stored copy is missing or damaged.", permanent=True) from None
    except StoreError as error:
        raise SendError(f"A file cannot be read from the store. {error}") from None
