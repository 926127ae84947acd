"""A message on its way in."""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from turnkeeper.core.entries import Envelope
from turnkeeper.core.files import Attachment
from turnkeeper.core.messages import Images, User
from turnkeeper.core.people import OWNER

Busy = Literal["queue", "interrupt", "steer", "reject"]


class Admitted(Struct, frozen=True):
    turn: str
    is_new: bool


class Submission(Envelope, frozen=True, kw_only=True):
    """These fields say how the message is admitted. The fields of `Envelope` go into its journal."""

    text: str
    images: Images = ()
    files: tuple[Attachment, ...] = ()
    origin: str = ""  # set by the service, from its principal
    caller: str = OWNER  # the same: the user whose idempotency keys apply
    is_from_an_admin: bool = True  # the same
    session: str | None = None  # None begins a new one
    can_ask: bool = False  # whether somebody can approve a call, or answer a question
    busy: Busy = "queue"  # what to do if the session has an open turn
    key: str | None = None  # the idempotency key: it makes one turn, however often it is sent
    same_request: bool = True  # whether to refuse the key if it comes again with another message
    is_retry: bool | None = None  # from a caller that retries without a key: whether this is not its first try
    due_at: float | None = None  # if the store was restored since this instant, the message may have run already
    fresh: bool = False  # whether it begins a new history
    on_gateway: bool = False  # whether a gateway is to run it, which is always so for a gateway's own turns
    observed: bool = False  # whether this process's observers follow it, even if it never starts
    max_queued: int = 100

    @property
    def message(self) -> User:
        return User(self.text, self.images, files=self.files)

    def saying(self, message: User) -> Self:
        return replace(self, text=message.text, images=message.images, files=message.files)
