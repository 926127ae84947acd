"""What a process has found out about its store: an outage, which is temporary, or damage, which is not."""

import logging
from collections.abc import Callable, Hashable, Iterable, Sequence

import msgspec

from turnkeeper.core.errors import DamageError, StoreError

log = logging.getLogger(__name__)

UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError)  # raised by a stored value that is not as it was written
_LEAST_ROOM = 1 << 20  # in bytes, enough for a few ordinary turns
_LONG_TEXT = 1000


class Condition:
    def __init__(self, damage_types: tuple[type[Exception], ...], describe: Callable[[Exception], str]) -> None:
        """`damage_types` are how the database reports corruption."""
        self.outage: str | None = None  # why the latest write failed, until the store is shown to work again
        self.shortfall = 0  # the bytes that a probe has to commit to show that the outage is over
        self.failures = 0
        self.damage: str | None = None  # the first damage that this process met
        self.unendable: dict[str, DamageError] = {}  # turns whose ending the damage keeps from being recorded
        self.set_aside: set[str] = set()  # the sessions of features' work that damage keeps from being run
        self.has_rebuilt_indexes = False
        self._damage_types, self._describe = (*damage_types, *UNREADABLE), describe

    def damage_in(self, error: Exception) -> DamageError | None:
        """Returns the error as a DamageError if it means damage. From then on the store counts as damaged."""
        if isinstance(error, self._damage_types):
            error = DamageError(self._describe(error))
        if not isinstance(error, DamageError):
            return None
        if self.damage is None:
            self.damage = str(error)
            log.error("%s", error)
        return error

    def failed(self, error: StoreError) -> None:
        self.outage = str(error)
        self.failures += 1

    def lacked_room_for(self, statements: Iterable[Sequence[object]]) -> None:
        """Records the size of a failed transaction, from its parameters. A smaller commit may still fit."""
        texts = (value for parameters in statements for value in parameters if isinstance(value, str))
        size = sum(len(text.encode(errors="replace")) for text in texts if len(text) > _LONG_TEXT)
        self.shortfall = max(self.shortfall, size, _LEAST_ROOM)

    def recovered(self) -> None:
        self.outage, self.shortfall = None, 0


class Detour:
    """The retries of a transaction that has met damage. Each retry skips one more damaged step, if one was found."""

    def __init__(self) -> None:
        self.skipped: dict[Hashable, DamageError] = {}
        self.has_found_a_step = False  # whether the current try has found a step to skip

    def goes_on(self) -> bool:
        """After a failed try, returns whether the next try would skip a further step."""
        found_a_step, self.has_found_a_step = self.has_found_a_step, False
        return found_a_step
