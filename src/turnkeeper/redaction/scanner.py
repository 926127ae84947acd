"""Finding the secrets in a text, and masking them."""

import re
import threading
from collections.abc import Iterable
from typing import Any

from turnkeeper.core.text import SHORTEST_SECRET
from turnkeeper.redaction.fields import map_text
from turnkeeper.redaction.shapes import Span, shaped
from turnkeeper.redaction.spellings import spelled, spellings
from turnkeeper.redaction.wrapping import wrapped

MASK = "[secret hidden]"


class Scanner:
    """Finds configured secrets, and those that have a known shape. Thread-safe."""

    def __init__(self, configured: Iterable[str]) -> None:
        self._forms: tuple[str, ...] = ()
        self._adding = threading.Lock()
        for secret in configured:
            self.add(secret)

    def add(self, secret: str) -> None:
        """Treats the secret as configured from now on, unless it is shorter than SHORTEST_SECRET."""
        secret = secret.strip()
        with self._adding:
            if len(secret) >= SHORTEST_SECRET and secret not in self._forms:
                self._forms = tuple({*self._forms, *spellings(secret)})

    @property
    def forms(self) -> tuple[str, ...]:
        """Every spelling of the configured secrets."""
        return self._forms

    def find(self, text: str) -> list[Span]:
        """Returns the spans of all secrets, in order. They do not overlap, and none splits a JSON escape."""
        return _tidied(text, spelled(text, self._forms) + shaped(text))

    def mask(self, text: str) -> str:
        return hide(text, self.find(text))

    def mask_configured(self, text: str) -> str:
        """Masks configured secrets only. This is for text that the model reads, as its work may need the others."""
        return hide(text, _tidied(text, spelled(text, self._forms)))

    def mask_wrapped(self, text: str, breaks: str) -> str:
        """Masks configured secrets, also across line ends and across matches of the pattern `breaks`."""
        return hide(text, merged(spelled(text, self._forms) + wrapped(text, self._forms, breaks)))

    def mask_values(self, value: Any) -> Any:
        """Returns a copy of a JSON-like value with every string masked, including keys."""
        return map_text(value, lambda text, _: self.mask(text))


def hide(text: str, spans: list[Span]) -> str:
    return MASK.join(around(text, spans)) if spans else text


def around(text: str, spans: list[Span]) -> list[str]:
    """Returns the text before, between and after the spans."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def merged(spans: list[Span]) -> list[Span]:
    """Returns the spans in order, joined where they overlap or touch."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _tidied(text: str, spans: list[Span]) -> list[Span]:
    return spans and [(start, end) for start, end in (_between_escapes(text, *s) for s in merged(spans)) if start < end]


def _between_escapes(text: str, start: int, end: int) -> Span:
    """Shrinks a span until it splits no escape, so that replacing it leaves valid JSON at every level of nesting."""
    before = text.rfind("\\", max(start - 5, 0), start)
    if before >= 0 and (escape := re.compile(r'\\+(?:u[0-9a-fA-F]{4}|["/bfnrt])?').match(text, before, end)):
        start = max(start, escape.end())
    last = text.rfind("\\", max(end - 5, start), end)
    if last >= 0 and re.fullmatch(r"\\(?:u[0-9a-fA-F]{0,3})?", text[last:end]):
        end = start + len(text[start:last].rstrip("\\"))
    return start, end
