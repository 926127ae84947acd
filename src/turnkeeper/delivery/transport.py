"""What the delivery worker needs from a webhook or a chat platform."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from turnkeeper.core.endings import Status
from turnkeeper.core.entries import Pending
from turnkeeper.core.files import SentFile
from turnkeeper.core.turns import Turn

P = TypeVar("P")
_LEAST_SECONDS = 120
_SLOWEST = 10_000  # bytes a second


class OutboundMessage(Struct, frozen=True):
    """One delivery: a turn's ending, a request for a decision, or a note."""

    id: str  # the same on every try
    address: str  # its target, after the kind and the colon
    text: str  # as people are to read it, in Markdown
    turn: Turn | None = None
    pending: Pending | None = None  # for a request
    is_for_an_admin: bool = False  # the request is a member's, and this is an admin's own chat

    @property
    def files(self) -> tuple[SentFile, ...]:
        return self.turn.answer.sent if self.turn and self.turn.answer else ()


class SendError(Exception):
    """A part was not confirmed. After any other exception, the worker assumes that the part may have arrived."""

    def __init__(
        self, message: str, *, permanent: bool = False, in_doubt: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.in_doubt = in_doubt  # it may have arrived
        self.retry_after = retry_after


class Transport(Protocol[P]):
    """A part is whatever the transport sends in one go: the worker only counts the parts and hands them back."""

    def retry_seconds(self, address: str) -> float:
        """Return the delay before the first retry."""

    def parts(self, outbound: OutboundMessage) -> Sequence[P]:
        """Split the message. The result must be the same on every try, since only a count of sent parts is stored."""

    async def send(self, outbound: OutboundMessage, index: int, part: P, *, may_repeat: bool) -> None:
        """Return once the other side has confirmed it. If it `may_repeat`, use an idempotency key, or mark it."""


def transfer_seconds(size: int) -> float:
    """The time limit for a request that carries this many bytes of files, which allows for a very slow line."""
    return _LEAST_SECONDS + size / _SLOWEST


def for_people(turn: Turn, title: str = "") -> str:
    """The answer with the notice under it, or the notice alone."""
    is_unfinished = title and turn.notice and turn.status is not Status.COMPLETED
    heading = f"{title} {'has only a partial result' if turn.answer else 'has no result'}:" if is_unfinished else ""
    return "\n\n".join(filter(None, (heading, turn.answer.text if turn.answer else "", turn.notice)))
