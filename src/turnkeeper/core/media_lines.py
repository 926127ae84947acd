"""`MEDIA:PATH` in a reply, by which skills that were written for Hermes Agent send a file.

A tag in JSON, a fenced code block or a quotation is only text. Each line is judged without the lines after it, so
that a stream never has to take anything back.
"""

import re

from turnkeeper.core.text import one_line

TOOL = "send_file"  # Each tag counts as a call to it. For an agent without it, tags are only text.
_MARKS = ("MEDIA:", "[[audio_as_voice]]", "[[as_document]]")  # the last two say how Hermes is to send a file
_BEGINNINGS = tuple(mark[:length] for mark in _MARKS for length in range(len(mark) - 1, 0, -1))
_DECORATION = r"[ \t\r*_`-]{0,12}"
_ROOT, _EXTENSION = r"(?:file://)?((?:~|\.{1,2})?/", r"\.\w{1,10})"
_PATHS = (
    rf"""[ \t*`"']{{0,6}}{_ROOT}[^\n]{{0,1000}}?{_EXTENSION}""",  # With an extension, it may have spaces.
    rf"""[`"']?{_ROOT}\S{{1,1000}}?)""",
    rf"""[`"']?((?!\w+://)[\w.][^\n]{{0,500}}?{_EXTENSION}""",
)
_OWN_LINE = rf"""{_DECORATION}MEDIA:(?:{"|".join(_PATHS)})[ \t\r*`"'.]{{0,8}}\n?"""
_IN_A_LINE = r"""(?<![^\s(*])MEDIA: ?(?:"(~?/[^"\n]{1,1000})"|(~?/[^\s`"]{1,1000}\.\w{1,10})(?![\w/`]))"""
_MORE_ON_THE_LINE = r"MEDIA:|\.\w{1,10}[,;]? (?:and )?~?/"
_DIRECTIVE = r"\[\[(?:audio_as_voice|as_document)\]\][ \t]*"
_FENCE = r"[ \t]*+(`{3,}+(?![^`]*+`)|~{3,}+)"
_JSON = r'(?:\{"|\[["{])'


class Reading:
    """Takes a reply piece by piece, and gives the text without its tags as soon as that is certain."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self._line, self._given = "", 0  # the unfinished line, and how much of it has been given
        self._opening, self._fence = "", ""

    def add(self, piece: str) -> str:
        if len(self._opening) < 2:
            self._opening += "".join(piece[:1000].split())[:2]
        *whole, self._line = (self._line + piece).split("\n")
        done = "".join(self._finished(f"{line}\n") for line in whole)
        held = [at for mark in _MARKS if (at := self._line.find(mark, self._given)) >= 0]
        if not held and self._line.endswith(_BEGINNINGS):
            held = [len(self._line) - len(part) for part in _BEGINNINGS if self._line.endswith(part)]
        end = min(held, default=len(self._line))
        if end <= self._given or re.compile(_DECORATION).fullmatch(self._line, 0, end):
            return done
        start, self._given = self._given, end
        return done + self._line[start:end]

    def end(self) -> str:
        return self._finished(self._line)

    def _finished(self, line: str) -> str:
        given, self._given = self._given, 0
        if edge := re.match(_FENCE, line):
            self._fence = "" if self._fence and edge[1].startswith(self._fence) else self._fence or edge[1]
        is_in_json = re.match(_JSON, self._opening) and '"' in line.partition(_MARKS[0])[0]
        is_quoted = self._fence or edge or line.lstrip().startswith(">") or is_in_json
        return (line if is_quoted or not _has_a_mark(line) else self._without_tags(line))[given:]

    def _without_tags(self, line: str) -> str:
        line = re.sub(_DIRECTIVE, "", line)
        own = re.fullmatch(_OWN_LINE, line)
        if own and not re.search(_MORE_ON_THE_LINE, path := own[own.lastindex or 0]):
            self.paths.append(path)
            return ""
        self.paths += (quoted or plain for quoted, plain in re.findall(_IN_A_LINE, line))
        rest = re.sub(_IN_A_LINE, "", line)
        return "" if re.fullmatch(rf"{_DECORATION}\n?", rest) else rest


def paths(*texts: str) -> list[str]:
    """Each path once, in order."""
    return list(dict.fromkeys(path for text in texts if _has_a_mark(text) for path in _read(text)[1]))


def removed(text: str) -> str:
    return _read(text)[0] if _has_a_mark(text) else text


def unsent(path: str, why: str) -> str:
    return f"The file {one_line(path)} was not sent: {one_line(why, 300).rstrip('.')}."


def _has_a_mark(text: str) -> bool:
    return any(mark in text for mark in _MARKS)


def _read(text: str) -> tuple[str, list[str]]:
    reading = Reading()
    return reading.add(text) + reading.end(), reading.paths
