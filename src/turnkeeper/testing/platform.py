"""A chat platform in memory."""

import asyncio
import itertools
from collections.abc import Sequence

from turnkeeper.delivery.transport import SendError
from turnkeeper.features.channels.adapters.protocol import Attachment, Button, Inbox, Pace, Quote
from turnkeeper.features.channels.chats import Chat


class FakePlatform:
    limit = 2000
    is_idempotent = False
    typing_seconds = 5.0

    def __init__(self) -> None:
        self.inbox: asyncio.Future[Inbox] = asyncio.get_running_loop().create_future()
        self.files: dict[str, bytes] = {}
        self.shown: list[str] = []
        self.unread: asyncio.Queue[str] = asyncio.Queue()
        self.buttons: dict[str, str] = {}  # the latest data under each label
        self.is_down = False
        self.lose_receipt_of: str | None = None  # the next message that holds this arrives, and seems not to
        self._ids = itertools.count()

    def measure(self, markdown: str) -> int:
        return len(markdown)

    def pace(self, chat: Chat) -> Pace:
        return Pace(seconds=0)

    async def listen(self, inbox: Inbox) -> None:
        if not self.inbox.done():
            self.inbox.set_result(inbox)
        while True:
            inbox.is_connected()
            await asyncio.sleep(30)

    async def fetch(self, attachment: Attachment, most_bytes: int) -> bytes:
        return self.files[attachment.reference]

    async def thread_start(self, chat: Chat) -> Quote | None:
        return None

    async def send(
        self, chat: Chat, markdown: str, *, key: str, buttons: Sequence[Button] = (), quietly: bool = False
    ) -> str:
        if self.is_down:
            raise SendError("The platform is down.")
        self.shown.append(markdown)
        self.unread.put_nowait(markdown)
        self.buttons |= {button.label: button.data for button in buttons}
        if self.lose_receipt_of and self.lose_receipt_of in markdown:
            self.lose_receipt_of = None
            raise SendError("The receipt was lost.", in_doubt=True)
        return str(next(self._ids))

    async def edit(self, chat: Chat, message: str, markdown: str) -> None:
        raise SendError("This platform shows no previews.", permanent=True)

    async def delete(self, chat: Chat, message: str) -> None:
        raise SendError("This platform shows no previews.", permanent=True)

    async def show_typing(self, chat: Chat) -> None:
        pass

    async def close(self) -> None:
        pass
