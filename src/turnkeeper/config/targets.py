"""Delivery targets: the names of the places that a turn's ending can be sent to."""

from collections.abc import Callable, Iterable

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.spelling import did_you_mean
from turnkeeper.core.text import one_line

WEBHOOK = "webhook"
_MOST = 20


def is_conversation(target: str) -> bool:
    """Whether people read the target and can answer there. A webhook only receives."""
    return target.partition(":")[0] != WEBHOOK


class Targets:
    """A target is `KIND` or `KIND:ADDRESS`. Each kind has a function that returns the address in full, or raises."""

    def __init__(self, webhooks: Iterable[str]) -> None:
        self._webhooks = [f"{WEBHOOK}:{name}" for name in webhooks]
        self.kinds: dict[str, Callable[[str], str]] = {}

    def resolve(self, targets: Iterable[str]) -> tuple[str, ...]:
        """Return the targets in full, without duplicates. Raises InvalidInputError with the nearest valid form."""
        resolved = tuple(dict.fromkeys(self._resolve(target.strip()) for target in targets))
        if len(resolved) > _MOST:
            raise InvalidInputError(f"There are {len(resolved)} targets. Give at most {_MOST}.")
        return resolved

    def checked(self, targets: Iterable[str]) -> tuple[str, ...]:
        """Validate targets for saving. A bare channel name is not expanded, so it follows the channel's home chat."""
        self.resolve(names := tuple(dict.fromkeys(target.strip() for target in targets)))
        return names

    def as_of_now(self, saved: Iterable[str]) -> tuple[str, ...]:
        """Resolve saved targets. An invalid target is kept, so that it becomes a dead delivery that says why."""
        found = []
        for target in saved:
            try:
                found.append(self._resolve(target))
            except InvalidInputError:
                found.append(target)
        return tuple(dict.fromkeys(found))

    def homes(self) -> list[str]:
        """The channels that have a home chat."""
        return [kind for kind in self.kinds if is_conversation(kind) and self.as_of_now([kind]) != (kind,)]

    def _resolve(self, target: str) -> str:
        kind, colon, address = target.partition(":")
        if target in self._webhooks:
            return target
        if kind in self.kinds and target.isprintable() and len(target) < 300:
            return f"{kind}:{self.kinds[kind](address)}"
        known = [*self._webhooks, *self.kinds]
        advice = "Add a [webhooks.NAME] or a [channels.NAME] table to config.toml."
        if known:
            in_full = [*self._webhooks, *(name + colon + address for name in self.kinds)]
            advice = did_you_mean(target, in_full, 0.7) or f"The targets are {', '.join(known)}."
        raise InvalidInputError(f'There is no delivery target "{one_line(target, 80)}". {advice}')
