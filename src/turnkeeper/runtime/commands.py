"""The slash commands of every chat, in a terminal or on a platform: their form, and what plugins and hooks add."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field

from turnkeeper.core.spelling import nearest

_SLASHED = re.compile(r"/([A-Za-z][\w-]{0,40})(?:\s+(.*))?", re.DOTALL)


class Typed(NamedTuple):
    name: str
    as_typed: str  # the name, which may have been an alias
    arguments: str


def command_in(text: str, aliases: Mapping[str, str]) -> Typed | None:
    """A path such as /etc/hosts is no command."""
    if found := _SLASHED.fullmatch(text):
        return Typed(canonical(found[1], aliases), found[1], (found[2] or "").strip())
    return None


def canonical(name: str, aliases: Mapping[str, str]) -> str:
    return aliases.get(name.lower(), name.lower())


def no_such_command(name: str, known: Iterable[str]) -> str:
    cure = f"Did you mean /{close}?" if (close := nearest(name, known)) else "/help lists them."
    return f"There is no command /{name}. {cure}"


class Added(NamedTuple):
    summary: str
    run: Callable[[str], Awaitable[str | None]]  # given the text after the command; it never raises


class Commands(Struct):
    added: dict[str, Added] = field(default_factory=dict)
    # Given the command, the origin and the user. Returns the command to run, or a reply in its place.
    gate: Callable[[Typed, str, str], Awaitable[Typed | str]] | None = None

    async def vet(self, typed: Typed, origin: str, user: str) -> Typed | str:
        return await self.gate(typed, origin, user) if self.gate else typed
