"""Detects a reply that is stuck repeating itself."""

import re

_TAIL = 6000  # how many final characters are searched for shuffled sentences
_LONGEST_PERIOD = 4000
_SHORTEST = 400
_SHORTEST_FILLER = 2500  # a longer minimum for rows of zeros and the like, which real text also has
_ROUNDS = 5  # exact repeats of one phrase that make a loop
_PROBE = 60
_FEWEST_PHRASES = 30
_VARIETY = 0.15


def before_the_loop(text: str) -> str | None:
    """Return the text up to the end of the loop's first round, or None if the text does not end in a loop."""
    return (_before_a_period(text) or _before_a_shuffle(text)) if len(text) >= _SHORTEST else None


def _before_a_period(text: str) -> str | None:
    tail = text[-_LONGEST_PERIOD * _ROUNDS :]
    end = len(tail) - 1
    while (found := tail.rfind(tail[-_PROBE:], 0, end)) >= 0:
        period, end = len(tail) - _PROBE - found, found + _PROBE - 1
        if period * _ROUNDS > len(tail):
            return None
        is_prose = len(set(filter(str.isalpha, tail[-min(period, _PROBE) :]))) >= 5
        span = max(period * _ROUNDS, _SHORTEST if is_prose else _SHORTEST_FILLER)
        if span <= len(tail) and tail[-span:-period] == tail[period - span :]:
            start = len(text) - span
            while start and text[start - 1] == text[start - 1 + period]:
                start -= 1
            return text[: start + period].rstrip() or None
    return None


def _before_a_shuffle(text: str) -> str | None:
    """Detect a loop of a few sentences that repeat in no fixed order."""
    phrases = [phrase for phrase in re.finditer(r"[^.!?\n]+[.!?]?", text) if len(phrase[0].split()) >= 4]
    latest = [phrase[0].strip() for phrase in phrases if phrase.start() >= len(text) - _TAIL][:-1]
    stuck_on = set(latest)
    if len(latest) < _FEWEST_PHRASES or len(stuck_on) > len(latest) * _VARIETY or len("".join(latest)) < _TAIL * 0.8:
        return None
    for phrase in phrases:
        stuck_on.discard(phrase[0].strip())
        if not stuck_on:
            return text[: phrase.end()]
    return None
