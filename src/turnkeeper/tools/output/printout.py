"""What a command has printed: all of it, and what is new since the model last looked."""

import os
from typing import TYPE_CHECKING

from turnkeeper.tools.output.ends import Ends
from turnkeeper.tools.output.renderer import Renderer

if TYPE_CHECKING:
    from turnkeeper.tools.output.saved import Saved, SavedOutput


class Printout:
    """While the command runs, "…" marks a word that may be cut, so that half a secret is redacted."""

    def __init__(self, renderer: Renderer, file: "SavedOutput | None" = None) -> None:
        self.renderer, self._file = renderer, file
        self.received = 0  # bytes
        self._all, self._new = Ends(), Ends()  # of the text that has left the screen
        self._seen = ""  # the screen when the model last looked
        self._held = ""  # what has left the screen since then, until there is enough to compare with `_seen`
        self._has_ended = False

    def feed(self, data: bytes) -> None:
        self.received += len(data)
        self.renderer.feed(data)
        self._collect()

    def finish(self) -> None:
        self._has_ended = True
        self.renderer.finish()
        self._collect()

    def whole(self) -> Ends:
        return self._all.followed_by(self._marked(self.renderer.screen.text()))

    def new(self) -> Ends:
        """A line that was redrawn comes again, with those below it. A full screen that has changed comes whole."""
        screen = self.renderer.screen
        text = screen.text()
        if screen.is_full_screen and self._held + text != self._seen:
            return self._new.followed_by(_beyond(self._seen[: len(self._held)], self._held) + text)
        return self._new.followed_by(self._marked(_beyond(self._seen, self._held + text)))

    def take(self) -> Ends:
        """Like `new`, but the text then counts as seen."""
        new = self.new()
        self._new, self._seen, self._held = Ends(), self.renderer.screen.text(), ""
        return new

    async def save(self) -> "Saved":
        """Bring the file up to date. Raises OSError."""
        assert self._file
        return await self._file.save(self._marked(self.renderer.screen.text()))

    def _marked(self, text: str) -> str:
        return text + "…" if _ends_in_a_word(text) and not self._has_ended else text

    def _collect(self) -> None:
        if not (text := self.renderer.screen.take_scrolled()):
            return
        self._all.add(text)
        if self._file:
            self._file.add(text)
        self._held += text
        if len(self._held) >= len(self._seen):
            self._new.add(_beyond(self._seen, self._held))
            self._seen = self._held = ""


def _beyond(seen: str, text: str) -> str:
    if text.startswith(seen):
        return "…" * (len(text) > len(seen) and _ends_in_a_word(seen)) + text[len(seen) :]
    return text[os.path.commonprefix([seen, text]).rfind("\n") + 1 :]  # noqa: RUF071 - these are no paths


def _ends_in_a_word(text: str) -> bool:
    return bool(text[-1:].strip())
