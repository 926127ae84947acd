"""What bubblewrap and Landlock each have to offer, for commands to run under them."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec import Struct

from turnkeeper.sandbox.guarded import Survey
from turnkeeper.sandbox.hosts import Host
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.proxy import Proxy


class Request(Struct, frozen=True):
    """One command's share of the machine."""

    session: str
    policy: FilePolicy
    folder: str
    hosts: tuple[Host, ...] = ()  # beside those of the settings
    named: tuple[str, ...] = ()  # paths that it is known to use
    deleted: tuple[str, ...] = ()  # and to delete
    lifted: tuple[str, ...] = ()  # the hidden and guarded ones that it may change
    in_background: bool = False


class Launch(Struct, frozen=True):
    """How to start a command so that it is confined."""

    environment: Mapping[str, str]
    prefix: tuple[str, ...] = ()
    descriptors: tuple[int, ...] = ()  # for it to inherit
    before_exec: Callable[[], None] | None = None
    after_start: Callable[[], None] = lambda: None
    can_write: Callable[[str], bool] = lambda _: True
    was_set_up: Callable[[], bool] = lambda: True  # to be asked once it has ended. If not, none of it has run


class Loopback(Protocol):
    """What a session's commands share, for as long as any of them runs. Its methods raise OSError."""

    async def confine(
        self, request: Request, surveys: list[Survey], environment: Mapping[str, str], held: contextlib.ExitStack
    ) -> Launch:
        """What has to last as long as the command goes into `held`."""

    async def servers(self) -> dict[int, Host]:
        """For each port that the session listens on, where on the machine's loopback the user finds it."""

    def has_refused(self) -> bool:
        """A connection, since the last call."""

    def close(self) -> None: ...


class Backend(Protocol):
    async def loopback(self, session: str, proxy: Proxy | None) -> Loopback:
        """Without a proxy, it is the host's whole network."""

    def close(self) -> None: ...
