"""What an adapter for a chat platform has to do. Access, commands, splitting, previews and retries are not its job."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from turnkeeper.core.entries import Sender
from turnkeeper.core.messages import Record
from turnkeeper.features.channels.adapters.uploads import Upload
from turnkeeper.features.channels.chats import Chat
from turnkeeper.store.blobs.spool import Spool


class Attachment(Record, frozen=True):
    reference: str  # all that `fetch` needs, after a restart too
    name: str = ""
    size: int | None = None
    is_voice: bool = False
    may_be_music: bool = False  # it is audio with no mark of a voice note, so without transcription it is a file
    media_type: str = ""  # as the sender's client declares it. It only serves to name a file that has no name


class Quote(Record, frozen=True):
    """A message that the sender replies to or forwards. It has no content if it could not be read."""

    author: str = ""  # or where it is from; empty if the platform does not say
    text: str = ""
    attachments: tuple[Attachment, ...] = ()
    excerpt: str = ""  # the part that the sender picked out
    is_ours: bool = False  # the bot wrote it


class Incoming(Record, frozen=True):
    """A message from a platform. If its kind cannot be read it has no content, and the reply says so."""

    id: str  # unique in the channel, and the same each time the platform repeats this message
    sender: Sender
    text: str = ""  # the sender's own words, without the mention of the bot; a command is /NAME ARGUMENTS
    is_addressed: bool = True  # a direct message, a mention, a reply to the bot, or a command that names the bot
    attachments: tuple[Attachment, ...] = ()
    pressed: str | None = None  # a button's `data`; the sender's chat and thread are those of its message
    speaker: str = ""  # the name that the sender goes by
    sent_at: float | None = None  # by the platform's clock
    replied_to: Quote | None = None
    forwards: tuple[Quote, ...] = ()
    album: str = ""  # the same for pictures that were sent together
    has_forward_next: bool = False  # a forward from the same sender follows in the same batch
    joint: str | None = None  # set if a client may have cut a longer text here: the separator before the rest


class StoredMessage(Incoming, frozen=True):
    """A message as the inbox stores it. The channel adds these fields, not the adapter."""

    follows: bool = False  # it is a further piece of its sender's previous message
    was_missed: bool = False  # it was caught up, so it may be much older than its receipt
    is_amid_talk: bool = False  # somebody else has just spoken in the chat, and not to the bot


class Pace(Struct, frozen=True):
    """How often a preview may change, by the platform's rate limit, with room left for answers."""

    seconds: float
    scope: str = ""  # chats with the same scope share the limit


class Button(Struct, frozen=True):
    label: str
    data: str  # ASCII, up to 64 bytes


class Inbox(Protocol):
    """The gateway, as an adapter sees it. Each call waits out an outage of the store."""

    async def receive(self, message: Incoming) -> None:
        """Once this returns, the message is stored or is not for us, and may be acknowledged."""

    async def serves(self, user: str) -> bool:
        """Whether the account with this id may use the bot. Spend no extra request on anybody else."""

    async def may_pair(self, user: str) -> bool:
        """Whether this stranger would get a pairing code by writing in a direct chat."""

    async def recall(self, key: str) -> str | None: ...

    async def remember(self, key: str, value: str) -> None:
        """Store a value, such as how far the platform has been read. A cluster's nodes share it."""

    def report_connected(self) -> None:
        """Call this once missed messages are caught up, and then at least once a minute while the connection works."""


class ChannelError(Exception):
    """The platform cannot be reached, or a file cannot be fetched. Its message is one line for people."""

    def __init__(self, message: str, *, needs_a_person: bool = False) -> None:
        super().__init__(message)
        self.needs_a_person = needs_a_person  # a quick retry will not help, as with a bad token


class Platform(Protocol):
    """An adapter. It is constructed as `Platform(settings, environment)`, without I/O.

    Whatever sends raises SendError, and never retries by itself.
    Text comes as Markdown. It is rendered so that it can ping nobody, and sent plain if its markup is refused.
    """

    limit: int  # of one message, as `measure` counts
    caption_limit: int = 1024  # the same, of the text that goes with a file
    takes_empty_files: bool = True
    is_idempotent: bool = False  # a send that is repeated under its key is not shown twice
    typing_seconds: float  # how long `show_typing` lasts

    def measure(self, markdown: str) -> int:
        """Return the larger of the text's rendered and plain lengths, in the platform's units."""

    def pace(self, chat: Chat) -> Pace: ...

    async def listen(self, inbox: Inbox) -> None:
        """Catch up if the platform allows it, then pass messages on in order until cancelled. Raises ChannelError."""

    async def fetch(self, attachment: Attachment, into: Spool) -> None:
        """Download a file. Raises ChannelError, or what the spool raises."""

    async def thread_start(self, chat: Chat) -> Quote | None:
        """Return the message that began the chat's thread, if there is one. The caller catches any exception."""
        return None

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        """Returns the new message's id. Buttons are left out where the platform has none."""

    async def largest_file(self, chat: Chat) -> float:
        """Return the most bytes that a file for this chat may have. Raises SendError."""

    async def send_file(self, chat: Chat, upload: Upload, caption: str, *, key: str) -> None:
        """Send the file as one message, shown as a picture, as audio or as a voice message where that is possible."""

    async def edit(self, chat: Chat, message: str, markdown: str) -> None: ...

    async def delete(self, chat: Chat, message: str) -> None: ...

    async def show_typing(self, chat: Chat) -> None:
        return  # Not every platform lets a bot show that it is typing.

    async def close(self) -> None: ...
