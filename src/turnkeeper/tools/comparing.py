"""Comparing two sequences in time that grows with their length. difflib alone is quadratic, or worse."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

_MOST_WORK = 4_000_000  # pairs of items that difflib may be given in one comparison
_ANCHOR = 3  # equal items in a row that end a difference


class Difference(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Difference]:
    """In order. What lies between them is equal. In long sequences, they may be larger than they need to be."""
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    whole, work = Difference(start, len(old) - end, start, len(new) - end), _MOST_WORK
    for gap in [whole] if _work(whole) <= work else _gaps(old, new, whole):
        before, after = old[gap.old_start : gap.old_end], new[gap.new_start : gap.new_end]
        if _work(gap) <= work:
            work -= _work(gap)
            parts = _by_difflib(before, after)
        else:
            parts = _by_position(before, after)
        for a, b, c, d in parts:
            yield Difference(gap.old_start + a, gap.old_start + b, gap.new_start + c, gap.new_start + d)


def shared_start(one: Sequence[Hashable], other: Sequence[Hashable]) -> int:
    """How many items both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _work(gap: Difference) -> int:
    return (gap.old_end - gap.old_start + 10) * (gap.new_end - gap.new_start + 10)  # even a small call has a cost


def _by_difflib(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Difference]:
    from difflib import SequenceMatcher

    for kind, *span in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield Difference(*map(int, span))


def _by_position(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Difference]:
    if len(old) != len(new):
        yield Difference(0, len(old), 0, len(new))
        return
    start = 0
    for index in range(len(old) + 1):
        if index == len(old) or old[index] == new[index]:
            if start < index:
                yield Difference(start, index, start, index)
            start = index + 1


def _gaps(old: Sequence[Hashable], new: Sequence[Hashable], whole: Difference) -> Iterator[Difference]:
    """Walk along both sequences, and after each mismatch go on from the nearest place where they agree again."""
    at_old, old_end, at_new, new_end = whole
    old, new = old[:old_end], new[:new_end]
    while at_old < old_end or at_new < new_end:
        if at_old < old_end and at_new < new_end and old[at_old] == new[at_new]:
            at_old, at_new = at_old + 1, at_new + 1
        else:
            yield (gap := _gap(old, new, at_old, at_new))
            at_old, at_new = gap.old_end, gap.new_end


def _gap(old: Sequence[Hashable], new: Sequence[Hashable], at_old: int, at_new: int) -> Difference:
    seen_old: dict[Hashable, int] = {}
    seen_new: dict[Hashable, int] = {}
    for step in range(max(len(old) - at_old, len(new) - at_new)):
        i, j = min(at_old + step, len(old)), min(at_new + step, len(new))
        ours, theirs = tuple(old[i : i + _ANCHOR]), tuple(new[j : j + _ANCHOR])
        if ours == theirs:
            return Difference(at_old, i, at_new, j)
        if ours in seen_new:
            return Difference(at_old, i, at_new, seen_new[ours])
        if theirs in seen_old:
            return Difference(at_old, seen_old[theirs], at_new, j)
        seen_old.setdefault(ours, i)
        seen_new.setdefault(theirs, j)
    return Difference(at_old, len(old), at_new, len(new))
