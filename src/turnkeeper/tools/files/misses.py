"""Explaining why an edit found no place. Similarity only chooses what to show here; it never chooses what to edit."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from turnkeeper.redaction.scanner import MASK, Scanner
from turnkeeper.tools.comparing import differences, shared_start
from turnkeeper.tools.file_secrets import masked_lines
from turnkeeper.tools.files.lookalikes import INVISIBLE, bare, folded
from turnkeeper.tools.files.matching import exact_starts
from turnkeeper.tools.paging import excerpt

_LINE_NUMBER = re.compile(r"^ *\d+(?:[|\t\u2192]|: ?)", re.MULTILINE)
_PIECE = re.compile(r"\w{2,8}")
_WORD = re.compile(r"\w{1,3}|\S")
_MOST_PIECES, _MOST_HITS, _MOST_CANDIDATES = 60, 300, 12
_MOST_COMPARED = 1000  # words, of each candidate
_LEAST_SHARED = 0.4
_SLACK = 3  # lines
_MOST_LINES, _MOST_DIFFERENCES = 20, 3
_WIDTH = 200  # characters of a line


def explained_miss(text: str, old: str, new: str, scanner: Scanner) -> str:
    """What follows the sentence that old_string is not in the file."""
    haystack, hints = bare(text), []
    if _has_line_numbers(old, haystack):
        hints.append("It has the line numbers of a numbered read. Leave them out, also of new_string.")
        old = _LINE_NUMBER.sub("", old)
    elif MASK in old:
        hints.append(f"{MASK} stands for a secret and is not the file's text. Edit the text before or after it.")
    elif line := _line_of(bare(new).strip("\n"), haystack, old):
        hints.append(f"new_string is already at line {line}, so this edit may have been applied before.")
    wanted = old.strip("\n").split("\n")
    if (first := _nearest(haystack, bare(old.strip("\n")))) is None:
        return " ".join(hints or ["Nothing in it is similar. Read the file, and copy the text."])
    every = text.removesuffix("\n").split("\n")
    first = _index_of(wanted[0], every, first)
    end = max(_index_of(wanted[-1], every, first + len(wanted) - 1), first) + 1
    lines, shown = every[first:end], masked_lines(every, first, end, scanner)
    found = islice(_differences(lines, shown, wanted, first), _MOST_DIFFERENCES)
    where = f"The nearest text is at {line_range(first + 1, len(lines))}:"
    return "\n".join([" ".join([*hints, where]), numbered(shown, first, wanted), *found])


def line_range(first: int, length: int) -> str:
    return f"line {first}" if length <= 1 else f"lines {first}-{first + length - 1}"


def numbered(lines: Sequence[str], skipped: int, wanted: Sequence[str] = ()) -> str:
    pairs = zip_longest(lines[:_MOST_LINES], wanted[: min(len(lines), _MOST_LINES)], fillvalue="")
    shown = [f"{number}|{_part_like(line, other)}" for number, (line, other) in enumerate(pairs, skipped + 1)]
    return "\n".join(shown + ["…"] * (len(lines) > _MOST_LINES))


def _has_line_numbers(old: str, haystack: str) -> bool:
    lines = old.strip("\n").split("\n")
    if not all(map(_LINE_NUMBER.match, lines[1:] or lines)):  # The copy may begin after the first number.
        return False
    return (len(lines) > 2 and not _LINE_NUMBER.search(haystack)) or bare(_LINE_NUMBER.sub("", old)) in haystack


def _line_of(new: str, haystack: str, old: str) -> int | None:
    """The line of `new`, unless it is so short or so common that finding it means nothing."""
    starts = list(islice(exact_starts(haystack, new), 2)) if len(new) >= max(len(old) // 10, 3) else []
    return haystack.count("\n", 0, starts[0]) + 1 if len(starts) == 1 or (starts and len(new) > 10) else None


def _nearest(haystack: str, old: str) -> int | None:
    """The index of the line where the most similar text begins."""
    haystack, wanted = haystack.lower(), old.lower().split("\n")
    votes: dict[int, float] = defaultdict(float)
    for piece, index in _pieces(wanted):
        starts = list(islice(exact_starts(haystack, piece), _MOST_HITS))
        number = counted = 0
        voted = set()
        for start in starts:
            number, counted = number + haystack.count("\n", counted, start), start
            voted.add(max(number - index, 0))
        for first in voted:
            votes[first] += len(piece) / len(starts)
    lines = haystack.split("\n")
    best = sorted(votes, key=lambda first: (-votes[first], first))[:_MOST_CANDIDATES]
    scores = {first: _similarity(lines[first : first + len(wanted)], wanted) for first in best}
    return max(scores, key=scores.__getitem__) if scores and max(scores.values())[0] >= _LEAST_SHARED else None


def _pieces(wanted: list[str]) -> list[tuple[str, int]]:
    """Lines and words to look for, spread over the text, each with the index of its line."""
    indexes: dict[str, int] = {}
    for index, line in enumerate(wanted):
        for piece in filter(None, (line, *(_PIECE.findall(line) or line.split()))):
            indexes.setdefault(piece, index)
    return list(indexes.items())[:: len(indexes) // _MOST_PIECES + 1]


def _similarity(lines: list[str], wanted: list[str]) -> tuple[float, int]:
    """The share of the wanted words that the lines hold in order. Among equals, fewer other words are better."""
    parts = (_part_like(line, other) for line, other in zip(lines, wanted, strict=False))
    ours, theirs = (
        _WORD.findall(" ".join(part))[:_MOST_COMPARED] for part in (parts, (one[:_WIDTH] for one in wanted))
    )
    missing = sum(change.new_end - change.new_start for change in differences(ours, theirs))
    return 1 - missing / max(len(theirs), 1), -len(ours)


def _index_of(wanted: str, lines: list[str], expected: int) -> int:
    """Where the line is, close to where it is expected: old_string may lack a few lines, or have a few too many."""
    close = range(max(expected - _SLACK, 0), min(expected + _SLACK + 1, len(lines)))
    equal = (index for index in close if bare(lines[index]) == bare(wanted))
    return min(equal, key=lambda index: abs(index - expected), default=min(expected, len(lines) - 1))


def _column_like(line: str, other: str) -> int:
    """Where `other` would begin in the line, going by the rarest word that they share."""
    words = islice(re.finditer(r"\w+|[^\w\s]+", other), _MOST_PIECES)
    shared = [(line.count(word[0]), line.find(word[0]) - word.start()) for word in words if word[0] in line]
    return max(min(shared)[1], 0) if shared else 0


def _part_like(line: str, other: str) -> str:
    return line if len(line) <= _WIDTH else excerpt(line, _column_like(line, other) + _WIDTH // 4, _WIDTH)


def _differences(lines: list[str], shown: list[str], wanted: list[str], skipped: int) -> Iterator[str]:
    """Only those that matching does not tolerate."""
    ours, theirs = [bare(line) for line in lines], [bare(line) for line in wanted]
    if ours[0].endswith(theirs[0]):
        ours[0] = theirs[0]
    if len(ours) > 1 and ours[-1].startswith(theirs[-1]):
        ours[-1] = theirs[-1]
    for start, end, other_start, other_end in differences(ours, theirs):
        for index, other in zip_longest(range(start, end), wanted[other_start:other_end]):
            if index is None:
                yield f"The file lacks this line of old_string: `{_visible(excerpt(other, 0, _WIDTH))}`"
            elif other is None:
                yield f"old_string lacks line {skipped + index + 1}{'' if ours[index] else ', which is blank'}."
            elif shown[index] != lines[index]:
                yield f"Line {skipped + index + 1} differs. It may hold a secret, so read it with read_file."
            else:
                yield f"Line {skipped + index + 1} differs{_contrast(lines[index], other)}"


def _contrast(line: str, other: str) -> str:
    line, other = line.strip(" \t"), other.strip(" \t")
    begin = _column_like(line, other) if len(line) > _WIDTH and line[:8] != other[:8] else 0
    column = shared_start(line[begin:], other)
    while folded(line[begin + column : begin + column + 1]) == folded(other[column : column + 1]) != "":
        column += 1
    ours, theirs = excerpt(line, begin + column, _WIDTH), excerpt(other, column, _WIDTH)
    # Letters of two alphabets can look the same, so the first that differ are named.
    pair = line[begin + column : begin + column + 1], other[column : column + 1]
    names = " and ".join(f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in pair if c)
    note = "" if "".join(pair).isascii() else f"\n  The first characters that differ: {names}."
    if ours.split() == theirs.split():
        ours, theirs, note = ours.replace(" ", "·"), theirs.replace(" ", "·"), "\n  Each · is a space."
    return f":\n  file:       {_visible(ours)}\n  old_string: {_visible(theirs)}{note}"


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() and c not in INVISIBLE else c.encode("unicode_escape").decode() for c in text)
