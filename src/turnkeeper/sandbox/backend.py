"""The interface that the bubblewrap and Landlock backends both implement."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Protocol

from msgspec import Struct

from turnkeeper.sandbox.guarded import Survey
from turnkeeper.sandbox.hosts import Host
from turnkeeper.sandbox.policy import FilePolicy
from turnkeeper.sandbox.proxy import Proxy


class Request(Struct, frozen=True):
    """The files and hosts that one command may use."""

    session: str
    policy: FilePolicy
    folder: str
    environment: Mapping[str, str]
    hosts: tuple[Host, ...] = ()  # approved hosts, in addition to those in the settings
    named: tuple[str, ...] = ()  # paths that the command is known to use
    deleted: tuple[str, ...] = ()  # paths that the command is known to delete
    lifted: tuple[str, ...] = ()  # hidden or guarded paths that the command may change
    in_background: bool = False
    terminal: str | None = None  # the path of the new terminal that the command runs on


class Launch(Struct, frozen=True):
    """How to start a command so that it is confined."""

    environment: Mapping[str, str]
    prefix: tuple[str, ...] = ()
    descriptors: tuple[int, ...] = ()  # for the command to inherit
    before_exec: Callable[[], None] | None = None
    takes_the_terminal: bool = False  # `prefix` makes the command's terminal its controlling terminal
    after_start: Callable[[], None] = lambda: None
    can_write: Callable[[str], bool] = lambda _: True
    was_set_up: Callable[[], bool] = lambda: True  # call after the command ends; False means that none of it ran


class Loopback(Protocol):
    """The network that a session's commands share while any of them runs. The methods raise OSError."""

    async def confine(self, request: Request, surveys: list[Survey], env: Mapping[str, str], held: ExitStack) -> Launch:
        """Return how to launch the command. Resources that must last until the command ends are put in `held`."""

    async def servers(self) -> dict[int, Host]:
        """Map each port that the session listens on to the address at which the user can reach that server."""

    def has_refused(self) -> bool:
        """Whether a connection on the loopback has been refused since the last call."""

    def close(self) -> None: ...


class Backend(Protocol):
    async def loopback(self, session: str, proxy: Proxy | None) -> Loopback:
        """Create a session's network. Without a proxy, its commands get the machine's whole network."""

    def close(self) -> None: ...
