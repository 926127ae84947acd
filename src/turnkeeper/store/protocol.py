"""What a database has to offer for the transactions in this package to run on it."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from msgspec import Struct

from turnkeeper.redaction.vault import Vault
from turnkeeper.store.condition import Condition, Detour
from turnkeeper.store.notifications import Notification

P = ParamSpec("P")
T = TypeVar("T")
Row = Sequence[Any]


class Node(Struct, frozen=True):
    """A gateway of a cluster."""

    id: str
    host: str
    leads: bool
    running: int
    silent_seconds: float
    key_fingerprint: str


class Db(Protocol):
    """A connection inside a transaction. Parameters are written $1, $2.

    A transaction may be run again after a conflict, so it has no effect but through its `Db`.
    """

    @property
    def me(self) -> str:
        """This process, as the owner of turns."""

    @property
    def is_gateway(self) -> bool:
        """Whether this process is a gateway."""

    @property
    def stripe(self) -> int:
        """A small number that transactions running side by side seldom share, to keep them off each other's rows."""

    @property
    def vault(self) -> Vault: ...

    @property
    def condition(self) -> Condition: ...

    @property
    def detour(self) -> Detour | None:
        """None until this transaction has met damage."""

    async def run(self, sql: str, *parameters: object) -> Sequence[Row]: ...

    async def lock(self, name: str) -> None:
        """Keep out other writers that lock this name, to the end of the transaction. A turn's lock is its session."""

    async def is_alive(self, owner: str) -> bool: ...

    def matching(self, words: Sequence[str], place: int) -> tuple[str, str]:
        """A condition on `texts` that holds where all the words occur, and the value for its parameter, $place."""

    async def rebuild_indexes(self, table: str) -> None:
        """From the table's rows, without reading what the indexes hold now."""

    def notify(self, notification: Notification) -> None:
        """Publish it once this transaction has committed."""


Transaction = Callable[Concatenate[Db, P], Awaitable[T]]


class Transactions(Protocol):
    """Both `read` and `write` raise StoreError while the database is down or full, and DamageError at corruption."""

    async def read(self, transaction: Transaction[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    def write(self, transaction: Transaction[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]:
        """Done once it is durable. It cannot be withdrawn: cancelling only stops the waiting."""


class Store(Transactions, Protocol):
    warning: str | None  # about where it is kept
    condition: Condition

    @property
    def trouble(self) -> str | None:
        """An outage that has not been shown to be over, or damage that this process has met."""

    async def open(self) -> None: ...

    def changed_elsewhere(self) -> bool:
        """Whether, since the last call, another process may have written something that was not announced here."""

    async def leads(self) -> bool:
        """Whether this is the one gateway that runs what must run once. It takes the post if that is free."""

    async def nodes(self) -> list[Node]:
        """The gateways of a cluster, oldest first. One machine's store lists none."""

    async def damage(self) -> list[str]:
        """What the database's own checks find wrong."""

    async def scrub(self) -> bool:
        """Erase what is left of deleted rows. False if that has to wait for another process."""

    async def close(self) -> None: ...
