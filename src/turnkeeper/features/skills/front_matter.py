"""Reads the fields at the top of a `SKILL.md`. People write them by hand, so they are often not quite YAML."""

import contextlib
import functools
import json
import re
from pathlib import Path
from typing import Any

from turnkeeper.config.files import error_in
from turnkeeper.config.yaml import parse_mapping
from turnkeeper.core.errors import ConfigError

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"(?m)^([A-Za-z_][\w-]*):(?=[ \t\n])")
_PROSE = r"""[^\s"'|>\[{&*!%@`#]"""
_PROSE_FIELD = re.compile(rf"[\w-]+: +({_PROSE}.*\n(?:\n*[ \t]+(?:[^\s#].*)?\n)*)")  # with its indented lines
_QUOTED_FIELD = re.compile(r'[\w-]+: +"([^"\\\n]*)"\s*')
_WITHOUT_STRAY_LINES = re.compile(r".*\n(?:\n*[ \t].*\n)*")
_PROSE_WITH_A_COLON = re.compile(rf"(?m)^([ \t]+(?:- )?[\w-]+: +)({_PROSE}.*)$")


class FrontMatter:
    """Each field is parsed when it is asked for. YAML is slow, and another program's field may not be valid."""

    def __init__(self, text: str, file: Path) -> None:
        if (front := _FRONT_MATTER.match(text)) is None:
            raise error_in(file, "it does not begin with front matter between lines of ---.")
        self._text, self._file = front[1], file
        self.errors: list[str] = []  # of the fields that `optional` has ignored
        _, *parts = _KEY.split(self._text)
        self._fields = {key.lower(): f"{key}:{rest}" for key, rest in zip(parts[::2], parts[1::2], strict=True)}

    def prose(self, key: str) -> Any:
        """A field that is meant as text. YAML would refuse it at ": ", and cut it at " #"."""
        field = self._fields.get(key, "")
        if found := _PROSE_FIELD.match(field):
            return found[1].partition(" #")[0] if key == "name" else found[1]
        return found[1] if (found := _QUOTED_FIELD.fullmatch(field)) else self._value(key)

    def optional(self, key: str, *, holding: tuple[str, ...] = ("",)) -> Any:
        """A field that the skill can do without. None if it is absent, invalid, or has no word of `holding`."""
        try:
            return self._value(key, holding)
        except ConfigError as error:
            self.errors.append(str(error))
            return None

    def _value(self, key: str, holding: tuple[str, ...] = ("",)) -> Any:
        if "description" not in self._fields:  # The keys are indented, in quotes or in braces.
            return self._whole.get(key)
        field = self._fields.get(key)
        if not (field and any(word in field for word in holding)):
            return None
        with contextlib.suppress(ConfigError):
            return _parsed(field)
        with contextlib.suppress(ConfigError):
            return _parsed(_PROSE_WITH_A_COLON.sub(_quoted, field))
        with contextlib.suppress(ConfigError):  # It refers to an anchor, or its quotes close in a later line.
            return self._whole.get(key)
        with contextlib.suppress(ConfigError):
            if (head := _WITHOUT_STRAY_LINES.match(field)) and (value := _parsed(head[0])) is not None:
                return value
        line = self._text.count("\n", 0, self._text.rfind(field)) + 2
        return next(iter(parse_mapping(field, self._file, line).values()))

    @functools.cached_property
    def _whole(self) -> dict[str, Any]:
        return {key.lower(): value for key, value in parse_mapping(self._text, self._file, 2).items()}


@functools.lru_cache(maxsize=256)
def _parsed(field: str) -> Any:
    """Many skills have the same field, such as their platforms."""
    return next(iter(parse_mapping(field, Path()).values()))


def _quoted(line: re.Match[str]) -> str:
    return line[1] + json.dumps(line[2], ensure_ascii=False) if re.search(r":(\s|$)", line[2]) else line[0]
