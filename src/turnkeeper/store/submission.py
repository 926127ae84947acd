"""A message on its way in."""

from typing import Literal

from msgspec import Struct

from turnkeeper.core.entries import Exposure, Sender, TurnOptions, Zone
from turnkeeper.core.messages import Message

Busy = Literal["queue", "interrupt", "steer", "reject"]


class Submission(Struct, frozen=True, kw_only=True):
    text: str
    origin: str
    session: str | None = None  # None begins a new one
    images: tuple[str, ...] = ()
    earlier: tuple[Message, ...] = ()  # ahead of it: alternating, from the user's to the assistant's
    options: TurnOptions = TurnOptions()
    sender: Sender = Sender()
    deliver: tuple[str, ...] = ()
    title: str = ""  # what its targets know it by, as in 'The job "report"'
    context: str = ""  # what the model is told ahead of the message: who speaks, or what it replies to
    zone: Zone | None = None  # by default the home's
    in_doubt: tuple[str, ...] = ()  # effects that it may have only with approval
    exposure: Exposure = Exposure()
    can_ask: bool = False  # somebody can approve a call, or answer a question
    busy: Busy = "queue"  # what to do if the session has an open turn
    key: str | None = None  # one turn is made for it, however often it is sent
    same_request: bool = True  # refuse the key if it comes again with another message
    is_retry: bool | None = None  # from a caller that retries without a key: whether this is not its first try
    fresh: bool = False  # begin a new history with it
    compact: bool = False  # the history first
    may_be_silent: bool = False
    on_gateway: bool = False  # leave it to a gateway; a gateway's own turns always are
    observed: bool = False  # tell this process's observers of it, even if it never starts
    max_queued: int = 100
