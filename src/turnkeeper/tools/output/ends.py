"""Keeps only the start and the end of a text."""

from turnkeeper.core.text import clean, size
from turnkeeper.tools.protocol import OUTPUT_CAP


class Ends:
    """The start and the end of a text of any length."""

    def __init__(self) -> None:
        self._head = self._tail = ""
        self.length = 0

    def add(self, text: str) -> None:
        self._head += text[: OUTPUT_CAP - len(self._head)]
        self._tail = (text if len(text) >= OUTPUT_CAP else self._tail + text)[-OUTPUT_CAP:]
        self.length += len(text)

    def followed_by(self, text: str) -> "Ends":
        longer = Ends()
        longer._head, longer._tail, longer.length = self._head, self._tail, self.length
        longer.add(text)
        return longer

    def render(self, limit: int) -> str:
        """The text, cut in the middle to about `limit` characters. `limit` must not exceed OUTPUT_CAP."""
        if self.length <= limit:
            return clean(self._head)
        half = limit // 2
        return clean(self._head[:half] + gap(self.length - 2 * half) + self._tail[len(self._tail) - half :])

    def within(self, most_bytes: int) -> str:
        """The text, cut in the middle if it has more than `most_bytes`."""
        limit = most_bytes
        while (used := size(text := self.render(limit))) > most_bytes and limit:
            limit = limit * most_bytes // used * 49 // 50
        return text

    def end(self, limit: int) -> str:
        return clean("…" * (self.length > limit) + self._tail[-limit:])


def gap(characters: int) -> str:
    """The mark of a cut. Redaction knows it, and looks for part of a secret on either side."""
    return f"\n[… {characters:,} characters left out …]\n"
