"""What the runner needs of a model."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from turnkeeper.core.messages import Message
from turnkeeper.core.replies import ModelError, RemoteResult, Reply


class RemoteSession(Struct, frozen=True):
    """What a remote agent is told of a turn, apart from its messages."""

    session: str | None  # the name of its history; None if the remote cannot know that history
    zone: str | None  # where it was sent; the remote tells its own model the time


class RemoteTurn(Struct, frozen=True):
    """Which turn a remote agent is being given."""

    turn: str
    look_up: Callable[[], Awaitable[RemoteSession]]
    on_taken: Callable[[str], Awaitable[None]]  # gets the remote's id for the turn, which is empty if it gives none


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[bytes] = ()  # each the JSON of {"name", "description", "parameters"}
    may_call: bool = True  # False: `tools` only explains the history's calls, and none may be called
    # Lives as long as `messages` is only appended to. A model keeps its encoded prefix here, under a key of its own.
    memo: dict[object, Any] | None = None
    remote_turn: RemoteTurn | None = None  # with the provider `proxy`


class Model(Protocol):
    """One endpoint. It sends one request a call and never retries: `decide` owns that."""

    @property
    def keys(self) -> int:
        """How many credentials a turn may try. After a fault that concerns the key, the next call uses the next."""

    async def reply(self, request: Request, on_text: Callable[[str], None]) -> Reply | ModelError | RemoteResult:
        """Cancelling drops the connection.

        `on_text` gets the answer's text as it arrives, never reasoning; an empty text is any other sign of life.
        """

    async def close(self) -> None: ...
