"""Replacing pieces of a text, all or none. No I/O.

An exact match wins, unless it would move lines to another depth. Without one, a match may differ in indentation,
trailing space and look-alike characters.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from msgspec import Struct

from turnkeeper.core.text import clean
from turnkeeper.redaction.scanner import Scanner
from turnkeeper.tools.file_secrets import masked_lines
from turnkeeper.tools.files.definitions import Edit
from turnkeeper.tools.files.document import Document, Splice, with_plain_ends
from turnkeeper.tools.files.indentation import NestingError, is_typed_from_the_margin, least_nesting, reindented
from turnkeeper.tools.files.lookalikes import lines_of
from turnkeeper.tools.files.matching import Place, exact_starts, loose_places
from turnkeeper.tools.files.merging import merged
from turnkeeper.tools.files.misses import explained_miss, line_range, numbered
from turnkeeper.tools.files.syntax import language_of
from turnkeeper.tools.protocol import ToolError

_MOST_EDITS = 100
_MOST_LOOSE = 1000  # places that one edit may change without an exact match
_MOST_LISTED = 10
_NEARBY = 2000  # characters on each side of a match that show how the file is indented
_DEEPEST = 200  # characters of indentation
_NO_SECRETS = Scanner(())


class Edited(Struct, frozen=True):
    document: Document
    matches: int
    notes: tuple[str, ...] = ()  # what the model would not expect, such as a match that was not exact


class _File(Struct, frozen=True):
    is_python: bool
    scanner: Scanner | None  # None if errors must not quote the file


def edited(path: str, text: str, edits: Sequence[Edit]) -> str:
    """The text after each edit in turn. Raises ToolError, which tells the model what to correct."""
    mark = "\ufeff" * text.startswith("\ufeff")
    return mark + applied(path, Document(b"", "utf-8", text.removeprefix(mark)), edits).document.text


def applied(path: str, document: Document, edits: Sequence[Edit], scanner: Scanner | None = _NO_SECRETS) -> Edited:
    """Apply each edit to the result of the one before. Errors quote the file through `scanner`, or not at all."""
    if not 0 < len(edits) <= _MOST_EDITS:
        raise ToolError(f"Give 1 to {_MOST_EDITS} edits in a call, not {len(edits)}.")
    matches, notes = 0, list[str]()
    file = _File(language_of(path, document.plain) == "Python", scanner)
    for number, edit in enumerate(edits, 1):
        label = f"Edit {number} of {len(edits)}" if len(edits) > 1 else ""
        try:
            result = _apply(document, edit, file)
        except ToolError as error:
            moved = " Line numbers are as the earlier edits would leave them." * (number > 1)
            raise ToolError(f"{label} failed, so no edit was made.{moved} {error}" if label else str(error)) from None
        document, matches = result.document, matches + result.matches
        notes += (f"{label}: {note}" if label else note for note in result.notes)
    return Edited(document, matches, tuple(notes))


def _apply(document: Document, edit: Edit, file: _File) -> Edited:
    old, new = with_plain_ends(clean(edit.old_string)), with_plain_ends(clean(edit.new_string))
    if not old:
        raise ToolError("old_string is empty. To insert text, give the line beside it in both strings.")
    if old == new:
        raise ToolError("old_string and new_string are the same, so nothing would change.")
    text = document.plain
    document.check_matchable(old)
    if old in text and not _misjudges_the_depth(text, old, new, file):
        splices, notes = _exact(text, old, new, everywhere=edit.replace_all)
    else:
        splices, notes = _loose(text, old, new, file, everywhere=edit.replace_all)
    return Edited(document.spliced(splices), len(splices), tuple(notes))


def _misjudges_the_depth(text: str, old: str, new: str, file: _File) -> bool:
    """Whether `old` is found only because it starts inside a line's indentation, and the edit relies on its own.

    Replaced as typed, new lines would leave their block, and the indentation of a deleted line would join the next.
    """
    (first, *others), (top, *later) = lines_of(old), lines_of(new)
    added = [line for line in later if line.body]
    widths, nesting = [line.width for line in added], least_nesting(top, added[0]) if added else 0
    deletes_lines = not new and old.endswith("\n")
    # Further lines of `old` show that the model knows the depth.
    adds_lines = bool(added) and not any(line.body for line in others)
    if not (first.body and (deletes_lines or adds_lines)):
        return False
    for start in exact_starts(text, old):
        if re.fullmatch(r"[ \t]+", before := _line_before(text, start)):
            depth = len((before + top.lead).expandtabs())
            if deletes_lines or (first.lead and (top.width in widths or widths[0] < depth + nesting)):
                return True
            if is_typed_from_the_margin(top, later, depth, is_python=file.is_python):  # No depth was claimed.
                return True
    return False


def _line_before(text: str, start: int) -> str:
    """The part of its line that is before `start`, or the end of that part if it is longer than any indentation."""
    return text[max(start - _DEEPEST, 0) : start].rpartition("\n")[2]


def _exact(text: str, old: str, new: str, *, everywhere: bool) -> tuple[list[Splice], list[str]]:
    first = text.find(old)
    if not everywhere and (second := text.find(old, first + 1)) >= 0:
        starts = list(islice(exact_starts(text, old), _MOST_LISTED + 1))
        lines = _listed(text.count("\n", 0, start) + 1 for start in (starts if starts[1:] else (first, second)))
        places = max(text.count(old), 2)  # `count` misses matches that overlap
        raise ToolError(f"old_string matches {places} places, at {lines}. Add the lines around it, or set replace_all.")
    splices = [Splice(start, start + len(old), new) for start in exact_starts(text, old)]
    return splices, [*_outdent_note(text, first, old, new), *(_left_alone_note(text, old) if everywhere else ())]


def _outdent_note(text: str, start: int, old: str, new: str) -> Iterator[str]:
    """A line also matches exactly where it is indented further, and the lines added after it then land further out."""
    before, (first, *later) = _line_before(text, start), lines_of(new)
    if before.isspace() and old.partition("\n")[0].strip():
        depth, known = len((before + first.lead).expandtabs()), {line.width for line in lines_of(old)[1:] if line.body}
        if any(first.width <= line.width < depth and line.width not in known for line in later if line.body):
            yield "The first line is indented further than in old_string. Check the nesting of the lines after it."


def _left_alone_note(text: str, old: str) -> Iterator[str]:
    rest = text.replace(old, "\0" + "\0\n" * old.count("\n") + "\0")  # This keeps the line numbers.
    try:
        lines = [place.line for place in islice(loose_places(rest, old), _MOST_LISTED + 1)]
    except ToolError:
        return
    if lines:
        yield f"Text that differs only in white space or look-alike characters was left alone, at {_listed(lines)}."


def _loose(text: str, old: str, new: str, file: _File, *, everywhere: bool) -> tuple[list[Splice], list[str]]:
    if not (last := old.rpartition("\n")[2]).strip() and new.endswith(f"\n{last}"):
        old, new = old.removesuffix(last), new.removesuffix(last)  # It is the indentation of the line that follows.
    ended = text if text.endswith("\n") else f"{text}\n"
    places = list(islice(loose_places(ended, old), _MOST_LOOSE + 1))
    if not places:
        advice = explained_miss(text, old, new, file.scanner) if file.scanner else "Read the file, and copy the text."
        raise ToolError(f"old_string is not in the file. {advice}")
    lines = _listed(place.line for place in places)
    overlaps = any(one.end > other.start for one, other in pairwise(places))
    if overlaps or len(places) > (_MOST_LOOSE if everywhere else 1):
        amount = f"over {_MOST_LOOSE}" if len(places) > _MOST_LOOSE else len(places)
        raise ToolError(
            f"old_string is not in the file exactly. Apart from white space and look-alike characters, it matches "
            f"{amount} places, at {lines}. Add the lines around it{'' if everywhere else ', or set replace_all'}."
        )
    splices = [_within(text, _splice(ended, place, old, new, file)) for place in places]
    if all(text[start:end] == replacement for start, end, replacement in splices):
        raise ToolError(f"new_string is already at {lines}, so nothing would change.")
    kinds = dict.fromkeys(kind for place in places for kind in _kinds(ended, place, old))
    differs = " and ".join(kinds) or "the final newline"
    return splices, [f"The match at {lines} was not exact: it differs in {differs}. The file's own style was kept."]


def _splice(text: str, place: Place, old: str, new: str, file: _File) -> Splice:
    start, end = place.start, place.end
    if len(new) >= end - start and new in text[max(end - len(new), 0) : start + len(new)]:
        return Splice(start, end, text[start:end])  # The edit was made before, and would now be made twice.
    found, old_lines = lines_of(text[start:end]), lines_of(old)
    nearby = lines_of(text[max(start - _NEARBY, 0) : end + _NEARBY])[start > _NEARBY :]
    try:
        new_lines = reindented(
            found, old_lines, lines_of(new), nearby, starts_a_line=place.starts_a_line, is_python=file.is_python
        )
    except NestingError as error:
        first, length = place.line - 1 + (not found[0].body), old.strip("\n").count("\n") + 1
        message = f"old_string is like {line_range(first + 1, length)}, but {error}. Use the file's indentation"
        if file.scanner is None:
            raise ToolError(f"{message}.") from None
        shown = masked_lines(text.split("\n"), first, first + length, file.scanner)
        tabs = ", which has tabs" * any("\t" in line.lead for line in found)
        raise ToolError(f"{message}{tabs}:\n{numbered(shown, first)}") from None
    return Splice(start, end, merged(found, old_lines, new_lines))


def _within(text: str, splice: Splice) -> Splice:
    """A file that has no final newline was matched as if it had one, and stays without it."""
    if splice.end <= len(text):
        return splice
    takes_the_line_before = not splice.text and text.endswith("\n", 0, splice.start)
    return Splice(splice.start - takes_the_line_before, len(text), splice.text.removesuffix("\n"))


def _kinds(text: str, place: Place, old: str) -> Iterator[str]:
    names = ("indentation", "look-alike characters", "trailing space")
    for ours, theirs in zip(lines_of(text[place.start : place.end]), lines_of(old), strict=True):
        yield from (name for name, a, b in zip(names, ours, theirs, strict=True) if a != b)


def _listed(lines: Iterable[int]) -> str:
    numbers = list(dict.fromkeys(islice(lines, _MOST_LISTED + 1)))
    listed = ", ".join(map(str, numbers[:_MOST_LISTED])) + " and more" * (len(numbers) > _MOST_LISTED)
    return f"line{'s' * (len(numbers) > 1)} {listed}"
