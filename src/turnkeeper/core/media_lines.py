"""`MEDIA:PATH` in a reply, by which skills that were written for Hermes Agent send a file.

A tag in a code block or a quotation is only text. Each line is judged without the lines after it, so that a stream
never has to take anything back.
"""

import re
from collections.abc import Iterator

_MARKS = ("MEDIA:", "[[audio_as_voice]]", "[[as_document]]")  # the last two say how Hermes is to send a file
_DECORATION = r"[ \t\r*_`-]{0,12}"
_PATH = (
    r"""(?:[ \t*`"']{0,6}(?:file://)?((?:~|\.{1,2})?/[^\n]{1,1000}?)|[`"']?((?!\w+://)[^\s/][^\n]{0,500}?\.\w{1,10}))"""
)
_OWN_LINE = rf"""{_DECORATION}MEDIA:{_PATH}[ \t\r*`"'.]{{0,8}}"""
_IN_A_LINE = r"""(?<![^\s(*])MEDIA: ?(?:"(~?/[^"\n]{1,1000})"|(~?/[^\s`"]{1,1000}\.\w{1,10})(?![\w/`]))"""
_MORE_ON_THE_LINE = r"MEDIA:|\.\w{1,10}[,;.]? [^/]*(?<!\.\w)(?<!\.\w\w)(?<!\.\w{3})(?<!\.\w{4})$"
_DIRECTIVE = r"\[\[(?:audio_as_voice|as_document)\]\][ \t]*"
_BEGINNINGS = tuple(mark[:length] for mark in _MARKS for length in range(len(mark) - 1, 0, -1))


def paths(text: str) -> list[str]:
    return [path for _, found in _lines(text) for path in found] if _MARKS[0] in text else []


def removed(text: str) -> str:
    return "".join(line for line, _ in _lines(text)) if any(mark in text for mark in _MARKS) else text


def settled(beginning: str) -> str:
    """The part of a reply that can be shown already: whatever follows, `removed` of the whole begins with it."""
    start = beginning.rfind("\n") + 1
    line = beginning[start:]
    held = [at for mark in _MARKS if (at := line.find(mark)) >= 0]
    if not held and line.endswith(_BEGINNINGS):
        held = [len(line) - len(part) for part in _BEGINNINGS if line.endswith(part)]
    line = line[: min(held, default=len(line))]
    return removed(beginning[:start]) + ("" if re.fullmatch(_DECORATION, line) else line)


def _lines(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield what stays of each line, and the paths in it."""
    fence = ""
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        if edge := re.match(r"[ \t]*(`{3,}(?!.*`)|~{3,})", line):
            fence = "" if fence and edge[1].startswith(fence) else fence or edge[1]
        if fence or edge or line.lstrip().startswith(">") or not any(mark in line for mark in _MARKS):
            yield line, []
            continue
        line = re.sub(_DIRECTIVE, "", line)
        own = re.fullmatch(_OWN_LINE, line.removesuffix("\n"))
        if own and not re.search(_MORE_ON_THE_LINE, path := own[1] or own[2]):
            yield "", [path]
        else:
            rest = re.sub(_IN_A_LINE, "", line)
            is_empty = re.fullmatch(rf"{_DECORATION}\n?", rest)
            yield "" if is_empty else rest, [quoted or plain for quoted, plain in re.findall(_IN_A_LINE, line)]
