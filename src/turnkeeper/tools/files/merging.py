"""A three-way merge for a loose match: what the edit leaves as it is keeps the file's own characters."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from turnkeeper.tools.comparing import differences
from turnkeeper.tools.files.lookalikes import INVISIBLE, Line, Offsets, folded

_ATTACHED = f"\u0300-\u036f\u1160-\u11ff\u3099\u309a{INVISIBLE}"  # accents, and the later parts of a Korean syllable
_TOKEN = re.compile(f"(?:[A-Za-z0-9_]+|[.\u2026]+|.)[{_ATTACHED}]*")


class _Token(NamedTuple):
    typed: str  # by the model
    kept: str  # what is written if the edit leaves the token alone
    opens: bool = False  # A quote that opens must not take the shape of one that closes.


def merged(found: list[Line], old: list[Line], new: list[Line]) -> str:
    """The text that replaces `found`, which `old` matched. `new` has the file's indentation already."""
    pieces: list[str] = []
    done = new_done = 0
    # Indentation is not compared, so that a line which only moves to another depth still counts as the same line.
    changes = differences([line[1:] for line in old], [line[1:] for line in new])
    for start, end, new_start, new_end in (*changes, (len(old), len(old), len(new), len(new))):
        for ours, theirs in zip(found[done:start], new[new_done:new_start], strict=True):
            lead = ours.lead if ours.indent == theirs.indent else theirs.lead
            pieces.append(f"{lead}{ours.body}{ours.trail}\n")
        before = [token for pair in zip(found[start:end], old[start:end], strict=True) for token in _tokens(*pair)]
        pieces += _merged_tokens(before, [token for line in new[new_start:new_end] for token in _tokens(line, line)])
        done, new_done = end, new_end
    return "".join(pieces).removesuffix("\n")


def _merged_tokens(old: list[_Token], new: list[_Token]) -> Iterator[str]:
    done = 0
    before, after = ([(token.typed, token.opens) for token in tokens] for tokens in (old, new))
    # With unlike ends, a line's trailing space stays with its words, and does not go to the last line that is added.
    for change in differences([*before, "old"], [*after, "new"]):
        yield from (token.kept for token in old[done : change.old_start])
        yield from (token.typed for token in new[change.new_start : change.new_end])
        done = change.old_end
    yield from (token.kept for token in old[done:])


def _tokens(ours: Line, theirs: Line) -> Iterator[_Token]:
    """Cut the model's line into words and symbols, and the file's line at the same places."""
    if ours.lead:
        yield _Token(ours.lead, ours.lead)
    offsets, start, our_start, length = Offsets(ours.body), 0, 0, 0
    for token in _TOKEN.finditer(theirs.body):
        length += len(folded(token[0]))
        if (our_end := offsets.original(length)) is not None:
            typed = theirs.body[start : token.end()]
            opens = typed in "\"'" and theirs.body[max(start - 1, 0) : start] in " \t([{="
            yield _Token(typed, ours.body[our_start:our_end], opens)
            start, our_start = token.end(), our_end
    yield _Token(f"{theirs.trail}\n", f"{ours.trail}\n")
