"""Turning text into the terms that are indexed and searched. Terms are stored, so a change needs a migration.

A word gives one term: its stem, without case or accents. Scripts that put no space between words give each character,
and each pair of neighbours. So does Korean, whose particles are attached to its words.
"""

import functools
import hashlib
import itertools
import re
import unicodedata
from collections.abc import Callable

from turnkeeper.store.search.english import BASE_FORMS, NAMES, STOP_WORDS

_RESERVED = "zz"  # begins a label or a digest, and no term that a word can spell
_LONGEST_WORD = 64
_WORDLIKE = "\u1100-\u11ff\u3005\u3131-\u318e\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff"
_LETTERS = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"  # Thai, Lao, Burmese and Khmer
_KANA = "\u3041-\u309a\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_UNSPACED = _WORDLIKE + _LETTERS + _KANA
_ACCENTS = "\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0610-\u061a\u064b-\u065f\u0670"
_VOWEL_SIGNS = "\u0900-\u0963\u0971-\u0dff"  # of India's scripts, which `\w` leaves out
_ASCII_WORD = f"[A-Za-z0-9]{{1,{_LONGEST_WORD}}}"
_ANY_WORD = rf"[{_UNSPACED}]{{1,{_LONGEST_WORD}}}|(?:[^\W_{_UNSPACED}]|[{_ACCENTS}{_VOWEL_SIGNS}]){{1,{_LONGEST_WORD}}}"
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u0640": ""})
_STEMMERS = {
    "LATIN": "english",
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
}
_LONE_CHARACTER = 0.3  # its weight in a query, beside the pairs that it is part of
_compiled = functools.cache(re.compile)


def word_pattern(text: str) -> re.Pattern[str]:
    """Finds the text's words. A run of an unspaced script counts as one."""
    return _compiled(_ASCII_WORD if text.isascii() else _ANY_WORD)


def of_text(text: str) -> str:
    """Returns the terms, with a space between them."""
    return " ".join(filter(None, map(of_word, word_pattern(text).findall(text))))


def of_query(query: str) -> dict[str, float]:
    """Returns the terms with their weights. Stop words count only in a query that has no other word."""
    words = word_pattern(query).findall(query)
    weights: dict[str, float] = {}
    for word in [word for word in words if word in NAMES or word.lower() not in STOP_WORDS] or words:
        for term, weight in _weighted(word):
            weights[term] = max(weight, weights.get(term, 0))
    return weights


def _weighted(word: str) -> list[tuple[str, float]]:
    if not is_unspaced(word) or len(run := unicodedata.normalize("NFKC", word)) == 1:
        return [(term, 1) for term in of_word(word).split()]
    # One Chinese or Korean character is often a word. One Thai letter is not, and would match every Thai text.
    alone = [(_token(character), _LONE_CHARACTER) for character in _compiled(f"[{_WORDLIKE}]").findall(run)]
    return [(_token(pair), 1) for pair in _pairs(run)] + alone


@functools.lru_cache(maxsize=16384)
def of_word(word: str) -> str:
    if is_unspaced(word):
        run = unicodedata.normalize("NFKC", word)
        return " ".join(map(_token, [*run, *_pairs(run)]))
    if not (word := word.lower() if word.isascii() else _folded(word)):
        return ""
    if language := _STEMMERS.get(unicodedata.name(word[-1], "").partition(" ")[0]):
        word = _stemmer(language)(BASE_FORMS.get(word, word)) or word
    return _token(word)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_compiled(f"[{_UNSPACED}]").match(word))


@functools.lru_cache(maxsize=1024)
def label(facet: str, value: str) -> str:
    """Returns the term for something that a turn can be filtered by. No text gives it, but two labels may collide."""
    return _digest(f"{facet}={value}")


def _pairs(run: str) -> list[str]:
    return [first + second for first, second in itertools.pairwise(run)]


def _folded(word: str) -> str:
    """The Russian short I keeps its breve, since it is a letter of its own and the stemmer looks for it."""
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    bare = _compiled(f"(?!(?<=\u0438)\u0306)[{_ACCENTS}]").sub("", apart)
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


@functools.cache
def _stemmer(language: str) -> Callable[[str], str]:
    import Stemmer

    stem: Callable[[str], str] = Stemmer.Stemmer(language, 0).stemWord
    return stem


def _token(term: str) -> str:
    """Returns a form of the term that SQLite's tokenizer keeps in one piece, and that cannot be taken for a label."""
    if not term.isalnum():
        return _digest(f"={term}")
    return f"z{term}" if term.startswith(_RESERVED) else term


def _digest(text: str) -> str:
    return _RESERVED + hashlib.blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
