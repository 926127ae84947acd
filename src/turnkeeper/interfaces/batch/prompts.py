"""The prompts of a JSON Lines or CSV file, as people save them. The file is read a line at a time."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.text import clean
from turnkeeper.system.decoding import text_lines

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_THE_HEADER = 30
_BAD_QUOTES = "its quotes do not close. Inside quotes, write a quote twice."
_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"\s*')
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_SUFFIXES = (".jsonl", ".ndjson")


class Prompt(NamedTuple):
    line: int
    text: str


class PromptFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._encoding = path, encoding
        if not path.is_file():
            raise InvalidInputError(f"{path} is not a file. A batch is read more than once, so it cannot be a pipe.")

    def __iter__(self) -> Iterator[Prompt]:
        """Yield each prompt. Raises InvalidInputError, which names the line."""
        with self._path.open("rb") as file:
            if file.peek().startswith(_WORKBOOKS):
                raise InvalidInputError(f"{self._path} is a workbook. Save its sheet as CSV.")
            rest = text_lines(file, str(self._path), self._encoding)
            head = list(itertools.islice(rest, _MOST_LINES_ABOVE_THE_HEADER))
            first = next((line.strip() for line in head if line.strip()), "")
            is_json = first.startswith(("{", "[{")) or first == "[" or self._path.suffix.lower() in _JSON_SUFFIXES
            lines = itertools.chain(head, rest)
            yield from self._json_lines(lines) if is_json else self._rows(head, lines)

    def _error_at(self, line: int, problem: str) -> InvalidInputError:
        return InvalidInputError(f"{self._path}, line {line}: {problem}")

    def _json_lines(self, lines: Iterable[str]) -> Iterator[Prompt]:
        for number, line in enumerate(lines, 1):
            if not (line := line.lstrip("\ufeff").strip()):
                continue
            try:
                record = json.loads(line, strict=False)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                raise self._error_at(number, 'it is not a JSON object. Write one a line, as in {"prompt": "Hello."}.')
            text = next((value for key, value in record.items() if _is_prompt(key)), None)
            if not isinstance(text, str) or not text.strip():
                raise self._error_at(number, 'it has no "prompt" with text.')
            yield Prompt(number, clean(text))

    def _rows(self, head: list[str], lines: Iterator[str]) -> Iterator[Prompt]:
        csv.field_size_limit(2**31 - 1)
        header_line, delimiter, names = self._header(head)
        lines = itertools.islice(lines, header_line, None)
        if len(names) == 1:
            yield from self._one_column(enumerate(lines, header_line + 1))
            return
        column = next(place for place, name in enumerate(names) if _is_prompt(name))
        if _is_prompt("".join(names)):  # If only `prompt` is named, a later cell is a prompt split at a delimiter.
            del names[column + 1 :]
        rows = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
        while True:
            line = header_line + rows.line_num + 1
            try:
                cells = next(rows, None)
            except csv.Error:
                raise self._error_at(line, _BAD_QUOTES) from None
            if cells is None:
                return
            if not "".join(cells).strip():
                continue
            if "".join(cells[len(names) :]).strip():
                advice = f"Put quotes around text that holds {delimiter!r}."
                raise self._error_at(line, f"it has more cells than the header. {advice}")
            if not (text := "".join(cells[column : column + 1]).strip()):
                raise self._error_at(line, "its prompt is empty.")
            yield Prompt(line, clean(text))

    def _one_column(self, lines: Iterator[tuple[int, str]]) -> Iterator[Prompt]:
        """Read a file with one column. It may be a plain list, so quotes count as CSV only around a whole prompt."""
        for number, line in lines:
            pieces, is_open = [line], line.startswith('"') and line.count('"') % 2 == 1
            while is_open and (more := next(lines, None)):
                pieces.append(more[1])
                is_open = more[1].count('"') % 2 == 0
            quoted = _QUOTED.fullmatch("".join(pieces))
            if not quoted and (is_open or len(pieces) > 1):
                raise self._error_at(number, _BAD_QUOTES)
            text = (quoted[1].replace('""', '"') if quoted else line).strip()
            if text.strip(", "):
                yield Prompt(number, clean(text))

    def _header(self, head: list[str]) -> tuple[int, str, list[str]]:
        """The header's line number, delimiter and cells. Title rows may come before the header."""
        for number, line in enumerate(head, 1):
            splits = [(one, next(csv.reader([line], delimiter=one, skipinitialspace=True), [])) for one in _DELIMITERS]
            if found := [(delimiter, names) for delimiter, names in splits if any(map(_is_prompt, names))]:
                delimiter, names = max(found, key=lambda split: len(split[1]))
                if sum(map(_is_prompt, names)) > 1:
                    raise self._error_at(number, "two columns are named prompt. Rename one.")
                return number, delimiter, names
        advice = 'Add that header, or write {"prompt": …} lines.'
        raise InvalidInputError(f"{self._path} has no column named prompt. {advice}")


def _is_prompt(name: str) -> bool:
    return name.strip(" \t\ufeff\xa0\u200b").lower() == "prompt"
