"""Cutting Markdown into messages, each of which renders by itself."""

import re
from bisect import bisect_right
from collections.abc import Callable

_FENCE = re.compile(r"^[ \t]*(?:[-*+] |\d+[.)] )?(`{3,40}|~{3,40})([^`\n]*)$", re.MULTILINE)
_BOUNDARIES = ("\n\n", "\n", ". ", " ")
_LONGEST_LANGUAGE = 20
_LANGUAGE = re.compile(rf"\s*[\w+#.-]{{0,{_LONGEST_LANGUAGE}}}\s*")


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split(markdown: str, limit: int, measure: Callable[[str], int]) -> list[str]:
    """A code block that has to be cut is closed at the end of one part, and opened again in the next."""
    parts, at, fence = [], 0, ("", "")
    while at < len(markdown):
        piece = _next_piece(markdown[at : at + limit + 1], fence, limit, measure)
        if piece.strip():
            parts.append(_as_part(piece, fence))
        at, fence = at + len(piece), _fence_after(piece, fence)
    return [part for part in parts if not _is_empty_block(part)] or parts[:1]


def _next_piece(text: str, fence: tuple[str, str], limit: int, measure: Callable[[str], int]) -> str:
    def fits(length: int) -> bool:
        return length <= limit and measure(_as_part(text[:length], fence)) <= limit

    if fits(len(text)):
        return text
    longest = max(bisect_right(range(1, len(text)), False, key=lambda length: not fits(length)), 1)
    for boundary in _BOUNDARIES:  # a shorter piece can render longer, so each is measured again
        cut = text.rfind(boundary, longest // 2, longest)
        if cut > 0 and fits(cut + len(boundary)):
            return text[: cut + len(boundary)]
    return text[:longest]


def _fence_after(piece: str, fence: tuple[str, str]) -> tuple[str, str]:
    """Return the fence and the language of the code block that is still open after the piece, if any."""
    for marks, rest in _FENCE.findall(piece):
        if not fence[0]:
            fence = marks, rest.strip()[:_LONGEST_LANGUAGE]
        elif marks.startswith(fence[0]) and not rest.strip():
            fence = "", ""
    return fence


def _as_part(piece: str, fence: tuple[str, str]) -> str:
    opening, closing = "".join(fence), _fence_after(piece, fence)[0]
    body = piece.rstrip() if opening else piece.rstrip().lstrip("\n")
    return "\n".join(filter(None, (opening, body, closing)))


def _is_empty_block(part: str) -> bool:
    """Whether the part is only a code block's two fences, with at most the name of a language."""
    fences = _FENCE.findall(part)
    return part.count("\n") == 1 and len(fences) == 2 and all(_LANGUAGE.fullmatch(rest) for _, rest in fences)
