"""The turns that match a query best, by BM25, with statistics from the searched turns alone.

The work is bounded, however many turns there are. The index gives each term's newest turns, and from those its rarity.
These candidates are ordered by the rarity of the terms that they are known to hold. Only then are rows read and scored
in full, one block of candidates at a time.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnkeeper.store import filters
from turnkeeper.store.filters import Span, TurnFilter
from turnkeeper.store.protocol import Db
from turnkeeper.store.search import index

_SATURATION, _LENGTH_EFFECT = 0.9, 0.4  # BM25's k1 and b. A long message is often long because it says more.
_ECHO_WEIGHT = 0.5
_COUNTED_TURNS = 1000  # Past these, the number of turns is estimated.
_CANDIDATES = 2000  # shared among the terms
_MORE_CANDIDATES = 3000  # for the terms that their share does not cover
_MOST_LOOKUPS = 32
_BLOCK = 200
_ENOUGH_TOGETHER = 20


class Cursor(NamedTuple):
    newest: int  # Later turns are left out, so that they cannot shift the pages.
    place: int


class Ranking(NamedTuple):
    turns: list[int]
    weights: dict[str, float]  # of each term, with its rarity
    rest: Cursor | None


class _Postings(NamedTuple):
    turns: list[int]  # newest first
    frequency: float  # how many turns there are, which is an estimate if `turns` lacks some

    @property
    def is_whole(self) -> bool:
        return self.frequency == len(self.turns)


class _Corpus(NamedTuple):
    """The turns that pass the filter, as far as their labels and numbers show."""

    db: Db
    labels: Sequence[Sequence[str]]
    span: Span

    async def holding(self, terms: Sequence[str], most: int | None) -> _Postings:
        first, last = self.span
        turns = await self.db.matching([*([term] for term in terms), *self.labels], first, last, most)
        if len(turns) != most:
            return _Postings(turns, len(turns))
        return _Postings(turns, len(turns) * (turns[0] - first + 1) / (turns[0] - turns[-1] + 1))


async def ranked(db: Db, query: Mapping[str, float], wanted: TurnFilter, limit: int, after: Cursor | None) -> Ranking:
    newest = await filters.newest(db)
    newest, start = (min(after.newest, newest), after.place) if after else (newest, 0)
    corpus = _Corpus(db, wanted.labels, await filters.span_of(db, wanted, newest))
    weights, candidates = await _candidates(corpus, query) if query else ({}, [])
    found: list[tuple[int, int]] = []
    for offset in range(start - start % _BLOCK, len(candidates), _BLOCK):
        best = await _scored(db, weights, wanted, candidates[offset : offset + _BLOCK])
        found += [(place, n) for place, n in enumerate(best, offset) if place >= start]
        if len(found) > limit:
            return Ranking([n for _, n in found[:limit]], weights, Cursor(newest, found[limit][0]))
    return Ranking([n for _, n in found], weights, None)


async def _candidates(corpus: _Corpus, query: Mapping[str, float]) -> tuple[dict[str, float], list[int]]:
    """Returns the terms' weights, and the turns that hold any term, the most promising first."""
    if corpus.labels:
        everything = await corpus.holding([], _COUNTED_TURNS)
    else:
        everything = _Postings([], corpus.span.last - corpus.span.first + 1)
    if everything.frequency <= 0:
        return {}, []
    if everything.turns:  # Its user may have been silent for long.
        corpus = corpus._replace(span=Span(corpus.span.first, everything.turns[0]))
    looked_up = sorted(query, key=lambda term: (-query[term], -len(term)))[:_MOST_LOOKUPS]
    most = None if everything.frequency < _COUNTED_TURNS else _CANDIDATES // len(looked_up)
    postings = {term: await corpus.holding([term], most) for term in looked_up}
    await _complete(corpus, postings)
    weights = dict(query) | {
        term: query[term] * _rarity(found.frequency, everything.frequency) for term, found in postings.items()
    }
    held = defaultdict[int, set[str]](set)
    for terms, turns in [*(([term], one.turns) for term, one in postings.items()), *await _together(corpus, postings)]:
        for n in turns:
            held[n].update(terms)
    return weights, sorted(held, key=lambda n: (-math.fsum(map(weights.__getitem__, held[n])), -n))


async def _complete(corpus: _Corpus, postings: dict[str, _Postings]) -> None:
    """Lists all the turns of the rarest terms, as far as there is room, so that an old turn has the same chance."""
    room = _MORE_CANDIDATES
    for term in sorted((term for term in postings if not postings[term].is_whole), key=lambda t: postings[t].frequency):
        if postings[term].frequency > room:
            break
        postings[term] = await corpus.holding([term], room)
        room -= len(postings[term].turns)


async def _together(corpus: _Corpus, postings: Mapping[str, _Postings]) -> list[tuple[list[str], list[int]]]:
    """Finds older turns that hold several of the rarest terms, where each term alone is too common to list."""
    rarest = sorted(
        (term for term, found in postings.items() if found.turns), key=lambda term: postings[term].frequency
    )
    found = []
    for count in sorted({min(count, len(rarest)) for count in (_MOST_LOOKUPS, 3, 2)} - {0, 1}, reverse=True):
        if not all(postings[term].is_whole for term in rarest[:count]):
            together = await corpus.holding(rarest[:count], _BLOCK // 2)
            found.append((rarest[:count], together.turns))
            if len(together.turns) >= _ENOUGH_TOGETHER:
                break
    return found


def _rarity(holding: float, total: float) -> float:
    return math.log(1 + (max(total - holding, 0) + 0.5) / (holding + 0.5))


async def _scored(db: Db, weights: Mapping[str, float], wanted: TurnFilter, block: list[int]) -> list[int]:
    """Returns those whose own rows pass the filter, best first. A label is no proof, since two may collide."""
    query = f"SELECT rowid AS n, body FROM texts WHERE rowid {db.is_among}"
    rows = await db.run(query, numbers=str(await filters.passing(db, wanted, block)))
    documents = {n: index.document(body) for n, body in rows}
    usual_length = sum(len(one.terms) for one in documents.values()) / (len(documents) or 1)
    spelled = {f" {term} ": weight for term, weight in weights.items()}
    scores = {n: _score(one, spelled, usual_length) for n, one in documents.items()}
    return sorted(filter(scores.get, scores), key=lambda n: (-scores[n], -n))


def _score(document: index.Document, weights: Mapping[str, float], usual_length: float) -> float:
    damping = _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * len(document.terms) / usual_length)
    counts = ((document.terms.count(term), weight) for term, weight in weights.items())
    score = sum(weight * count / (count + damping) for count, weight in counts)
    return score * _ECHO_WEIGHT if document.is_echo else score
