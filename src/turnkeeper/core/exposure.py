"""What a session has had to do with the network: the hosts that it may reach, and where its URLs came from.

Outside content may hold instructions. A model that follows them can send what it knows in a URL of its own making,
but not in one that was there before it chose it.
"""

import re
from collections.abc import Iterable
from typing import Literal

from turnkeeper.core.entries import (
    Accepted,
    Briefed,
    Compacted,
    Decided,
    Entry,
    Exposure,
    Outcome,
    Recalled,
    Replied,
    Steered,
    ToolFinished,
    Vetted,
)

_URL = re.compile(r"https?://[^\s<>\"'`)\]]*[^\s<>\"'`)\].,;:!?]")
_URL_END = r"""/?(?=[.,;:!?*]*(?:[\s<>"'`)\]|#\\]|\Z))"""

_Author = Literal["person", "tool", "model"]


class NetworkHistory:
    """A fold over a session's journals."""

    __slots__ = ("_has_acted", "_texts", "_turn_start", "_vetted", "has_read_outside", "hosts")

    def __init__(self) -> None:
        self.has_read_outside = False
        self.hosts: set[str] = set()  # that a person has approved
        self._has_acted = False  # since it read outside content, so a local result may be of its own making
        self._texts: list[tuple[_Author, str]] = []
        self._turn_start = 0
        self._vetted: dict[str, Vetted] = {}

    def was_shown(self, url: str, instructions: str = "") -> bool:
        """By a person at any time, or by a tool before the model wrote it."""
        bare = re.sub(r"^\w+://|#.*", "", url).rstrip("/")
        whole = re.compile(rf"(?<![\w.@-]){re.escape(bare)}{_URL_END}")
        texts = (*self._texts, ("person", instructions))
        authors = [author for author, text in texts if bare in text and whole.search(text)]
        return "person" in authors or authors[:1] == ["tool"]

    def handed_on(self, texts: Iterable[str] = ()) -> Exposure:
        """For a turn that reads none of these journals, and is given `texts` of the model's."""
        urls = (url for text in texts if self.has_read_outside for url in _URL.findall(text))
        return Exposure(self.has_read_outside, tuple(sorted(self.hosts)), tuple(filter(self.was_shown, urls)))

    def apply(self, entry: Entry) -> None:
        match entry:
            case Replied() if self.has_read_outside:
                message = entry.reply.message
                self._texts += [("model", text) for text in (message.text, *(one.arguments for one in message.calls))]
            case Vetted():
                self._vetted[entry.call] = entry
            case Decided(verdict="approved", always=False) if entry.call in self._vetted:  # a rule can be revoked
                self.hosts.update(self._vetted[entry.call].hosts)
            case Decided():
                self._texts.append(("person", entry.answer))
            case ToolFinished():
                self._finished(entry)
            case Accepted():
                self._accepted(entry)
            case Steered():
                self.has_read_outside |= entry.outside
                self._texts += [("person", entry.message.text), ("person", entry.context)]
            case Recalled() | Briefed():
                self._texts.append(("tool", entry.text))
            case Compacted():  # earlier turns' journals are no longer read
                self._texts, self._turn_start = self._texts[self._turn_start :], 0
                self._take_over(entry.exposure)
                self._has_acted = self.has_read_outside
            case _:
                pass

    def _accepted(self, entry: Accepted) -> None:
        self._turn_start, self._vetted = len(self._texts), {}
        self._take_over(entry.exposure)
        if entry.choices.level and self.has_read_outside:  # the parent's model wrote this message
            self._has_acted = True
        else:
            self._texts += [("person", message.text) for message in (*entry.earlier, entry.message)]
            self._texts.append(("person", entry.context))

    def _take_over(self, exposure: Exposure) -> None:
        self.has_read_outside |= exposure.outside
        self.hosts.update(exposure.hosts)
        self._texts += [("person", url) for url in exposure.urls]

    def _finished(self, entry: ToolFinished) -> None:
        vetted = self._vetted.pop(entry.call, None)
        if vetted and entry.outcome in (Outcome.OK, Outcome.FAILED, Outcome.UNKNOWN):
            self._has_acted |= self.has_read_outside and (not vetted.repeatable or vetted.errand is not None)
            is_fetched = entry.outside and vetted.effects is None and vetted.errand is None  # not a shell's echo
            if is_fetched or (entry.outcome is Outcome.OK and not self._has_acted):
                self._texts.append(("tool", entry.text))
        self.has_read_outside |= entry.outside
