"""Chats as delivery targets, `CHANNEL:CHAT[:THREAD]`. No platform's library is needed to read one."""

import re
from collections.abc import Container
from typing import NamedTuple

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import one_line
from turnkeeper.runtime.commands import Typed, command_in

# For each platform: the pattern of a chat's id, the pattern of a thread's id, and an example address.
_FORMS = {
    "telegram": (r"-?\d+|@\w+", r"\d+", "-1001234567890:7"),
    "discord": (r"\d+", r"\d+", "112233445566778899"),
    "slack": (r"[A-Z][A-Z0-9]+", r"\d+\.\d+", "C0123456789:1700000000.000100"),
    "matrix": (r"![^\s]+?", r"\$\S+", "!room:example.org"),
}
ALIASES = {"reset": "new", "start": "help"}
_ANY_FORM = (r"[^\s:]+", r"[^\s:]+", "chat")
_RESERVE_THE_SLASH = ("slack", "matrix")  # their clients treat a leading slash as a command of their own
_BLOCK_OR_COMMAND = re.compile(r"(?ms)^(`{3,})\n.*?\n\1$|(?<![\w/.~<>-])/(?P<name>[\w-]+)(?![\w/-])")


class Chat(NamedTuple):
    id: str
    thread: str = ""

    def __str__(self) -> str:
        return f"{self.id}:{self.thread}" if self.thread else self.id


def parse(channel: str, address: str) -> Chat:
    chat, thread, example = _FORMS.get(channel, _ANY_FORM)
    if found := re.fullmatch(f"({chat})(?::({thread}))?", address, re.ASCII):
        return Chat(found[1], found[2] or "")
    written = one_line(address, 80)
    raise InvalidInputError(f'"{written}" is not a chat on {channel}. Write it as in {channel}:{example}.')


def typed_in(text: str) -> Typed | None:
    return command_in(text.strip(), ALIASES)


def with_slash(text: str) -> str:
    """Turn a leading !command into /command, for platforms that reserve the slash."""
    return re.sub(r"^!(?=[a-z][\w-]*(\s|$))", "/", text)


def as_typed(text: str, channel: str, commands: Container[str]) -> str:
    """Rewrite each /command in our own text as it must be typed on this channel. Code blocks are left alone."""
    if channel not in _RESERVE_THE_SLASH:
        return text
    return _BLOCK_OR_COMMAND.sub(lambda one: f"!{one['name']}" if (one["name"] or "") in commands else one[0], text)


class Addresses:
    """Validates and completes a channel's delivery targets. The channel's bare name means its home chat."""

    def __init__(self, channel: str, home: str) -> None:
        self._channel = channel
        self._home = home

    def __call__(self, address: str) -> str:
        if not (address or self._home):
            name = self._channel
            command = as_typed("/sethome", name, ["sethome"])
            raise InvalidInputError(f"{name} has no home chat. Write {name}:CHAT, or send {command} in the chat.")
        return str(parse(self._channel, address or self._home))
