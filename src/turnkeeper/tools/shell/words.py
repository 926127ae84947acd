"""A word of a command as its program receives it: without quotes, and with its brace list expanded."""

import re
from itertools import pairwise

from msgspec import Struct

UNKNOWN = "\x01"  # in a word, text that is only known when the command runs
VARIABLE = re.compile("\0(\\w+)\0")  # how $NAME is encoded in a word
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)\+?=(.*)", re.DOTALL)
PIPE_FILE = "/dev/fd/63"  # what <(…) stands for

_QUOTED = '"'
_BRACES = re.compile(r"\{[^{}]*+\}")
_MOST_ALTERNATIVES = 256


class Word(Struct, frozen=True):
    text: str = ""
    bare: str = ""  # `text`, with a quotation mark for each character that is quoted or comes from an expansion

    @classmethod
    def quoted(cls, text: str) -> "Word":
        return cls(text, _QUOTED * len(text))

    @classmethod
    def unquoted(cls, source: str) -> "Word":
        """Build a word from unquoted script text, which still has its backslashes."""
        source = re.sub(r"\\\n|(\\.)", r"\1", source)
        return cls(re.sub(r"\\(.)", r"\1", source), re.sub(r"\\.", _QUOTED, source))

    @classmethod
    def joined(cls, pieces: list["Word"]) -> "Word":
        return cls("".join(piece.text for piece in pieces), "".join(piece.bare for piece in pieces))

    def part(self, start: int, end: int | None = None) -> "Word":
        return Word(self.text[start:end], self.bare[start:end])

    @property
    def is_glob(self) -> bool:
        """Whether the word has an unquoted wildcard. A lone `[` is the test command instead."""
        return self.bare != "[" and not set("*?[").isdisjoint(self.bare)

    @property
    def spelled(self) -> str:
        """The text, with `./` before a quoted tilde so that it is not taken for a home directory."""
        return "./" * (self.text.startswith("~") and _QUOTED in self.bare.partition("/")[0]) + self.text

    def alternatives(self) -> list["Word"]:
        """Expand braces, so that `a.{c,h}` is two words. Anything beyond one plain list becomes UNKNOWN."""
        if "{" not in self.bare or not ("," in self.bare or ".." in self.bare):
            return [self]
        found = _BRACES.search(self.bare)
        # Braces right after a variable are not plain: `$a{b,c}` is `$ab $ac`.
        is_plain = self.bare.count("{") == self.bare.count("}") == 1 and "\0{" not in self.text
        if not (found and is_plain and found[0].count(",") < _MOST_ALTERNATIVES) or ".." in found[0]:
            return [Word.joined([self.part(0, self.bare.index("{")), Word.quoted(UNKNOWN)])]
        if "," not in found[0]:
            return [self]
        cuts = [at for at in range(found.start(), found.end()) if self.bare[at] in "{,}"]
        before, after = self.part(0, found.start()), self.part(found.end())
        words = (Word.joined([before, self.part(start + 1, end), after]) for start, end in pairwise(cuts))
        return [word for word in words if word.text]
