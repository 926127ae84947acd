"""The parts of a long text that match a query best."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from turnkeeper.core.text import one_line
from turnkeeper.store.search import terms
from turnkeeper.store.search.index import MOST_CHARACTERS

_MOST_MATCHES = 200  # of one word
_LONGEST_CUT_WORD = 20


class _Match(NamedTuple):
    at: int
    term: str


class Snippet(NamedTuple):
    text: str
    weight: float  # of the terms that the whole text holds


def snippet(text: str, weights: Mapping[str, float], length: int) -> Snippet:
    """Returns one line of about `length` characters. It has two parts if the best matches are far apart."""
    text = unicodedata.normalize("NFC", " ".join(text[:MOST_CHARACTERS].split()))
    words = _matching_words(text, weights)
    weight = math.fsum(weights[term] for term in weights.keys() & " ".join(map(terms.of_word, words)).split())
    if len(text) <= length or not (matches := sorted(_matches(text, words, weights))):
        return Snippet(_line(text, [(0, length)]), weight)
    whole, found = _densest(matches, weights, length * 2 // 3), {match.term for match in matches}
    if found == {match.term for match in whole}:
        return Snippet(_line(text, [_around(whole, length, len(text))]), weight)
    half = _densest(matches, weights, length // 3)
    missed = found - {match.term for match in half}
    other = _densest([match for match in matches if match.term in missed], weights, length // 3)
    return Snippet(_line(text, sorted(_around(part, length // 2, len(text)) for part in (half, other))), weight)


def _matching_words(text: str, weights: Mapping[str, float]) -> list[str]:
    """Each different word is analysed once, and only those that match are then looked for."""
    words = set(terms.word_pattern(text).findall(text)) if weights else ()
    analysed = zip(words, map(terms.of_word, words), strict=True)
    return [word for word, its in analysed if its in weights or (" " in its and weights.keys() & its.split())]


def _matches(text: str, words: list[str], weights: Mapping[str, float]) -> Iterator[_Match]:
    for word in words:
        if terms.is_unspaced(word):
            at = text.find(word)
            for place in range(len(word)):
                pair = terms.of_word(word[place : place + 2]).split()
                yield from (_Match(at + place, term) for term in pair if term in weights)
        else:
            yield from (_Match(at, terms.of_word(word)) for at in _places(text, word))


def _places(text: str, word: str) -> Iterator[int]:
    at, count, pattern = -1, 0, terms.word_pattern(text)
    while count < _MOST_MATCHES and (at := text.find(word, at + 1)) >= 0:
        around = pattern.findall(text, max(at - 1, 0), at + len(word) + 1)
        if word in around:  # It is not part of a longer word.
            count += 1
            yield at


def _densest(matches: list[_Match], weights: Mapping[str, float], width: int) -> list[_Match]:
    """Returns the first run of matches within `width` characters whose different terms weigh most."""
    held, start, best, most = Counter[str](), 0, slice(0, 1), 0.0
    for end, match in enumerate(matches, 1):
        held[match.term] += 1
        while match.at - matches[start].at > width:
            held[matches[start].term] -= 1
            start += 1
        if (weight := math.fsum(weights[term] for term, count in held.items() if count)) > most:
            best, most = slice(start, end), weight
    return matches[best]


def _around(matches: list[_Match], length: int, total: int) -> tuple[int, int]:
    """More is kept after the matches than before, since an answer tends to follow what it is about."""
    spare = length - (matches[-1].at - matches[0].at)
    start = max(min(matches[0].at - spare // 3, total - length), 0)
    return start, start + length


def _line(text: str, parts: list[tuple[int, int]]) -> str:
    if parts[1:] and parts[1][0] <= parts[0][1]:
        parts = [(parts[0][0], parts[1][1])]
    pieces = []
    for start, end in parts:
        piece = text[start:end]
        piece = re.sub(rf"^[!-~]{{0,{_LONGEST_CUT_WORD}}} ", "", piece) if start else piece
        head, _, cut = piece.rpartition(" ")
        pieces.append(head if end < len(text) and head and cut.isascii() and len(cut) < _LONGEST_CUT_WORD else piece)
    line = "…" * (parts[0][0] > 0) + " … ".join(pieces) + "…" * (parts[-1][1] < len(text))
    return line if line.isprintable() else one_line(line, len(line))
