"""Builds a turn's answer: the substantial asides (text written alongside tool calls), then the last reply."""

import re

import msgspec

from turnkeeper.core import todo
from turnkeeper.core.endings import Answer
from turnkeeper.core.policy import Policy
from turnkeeper.core.repetition import before_the_loop
from turnkeeper.core.state import Aside, State
from turnkeeper.core.wording import is_acknowledgement, is_narration, is_sign_off, sentences

_PARAGRAPH = 200  # characters
_LINE = 80
_SAID_AGAIN = 0.7  # the share of a text's words that must recur later for it to count as repeated
_SAVING = r"\b(?:(?:sav|not|writ|stor)(?:e|ing)|record|remember)"
_WORD = r"\w+(?:(?<=\d)[.,:/-]\d\w*)*"  # 1,240.50 counts as one word
_PARTICULAR = rf"\b(?=[^\W\d]*+\d){_WORD}|(?<=[\w,:] )[A-ZÀ-ÞА-Я]\w+"  # a figure, or a name within a sentence
_FIGURE = r"(?<![\w.-])\d"


def whole(turn: State, policy: Policy, last: str) -> str:
    if is_json(last):  # A program will parse it, so nothing may be added.
        return last
    return _joined([one for one in turn.asides if _is_substantial(one, turn, last, policy)], last)


def partial(asides: list[Aside], last: str) -> Answer | None:
    """The answer of an unfinished turn. Falls back on the last aside when there is nothing else to show."""
    remarks = [one for one in asides if not is_acknowledgement(one.text)]
    text = _joined([one for one in asides if _substance(one) >= _LINE], last) or _joined(remarks[-1:], "")
    return Answer(text, "partial") if text else None


def streamed(turn: State) -> Answer | None:
    """The text that the user may have seen before a stop. Text that a gate has yet to accept is left out."""
    return partial([one for one in turn.asides if not one.is_gated], "" if turn.is_gated else turn.text)


def _joined(asides: list[Aside], last: str) -> str:
    parts = [last] if last.strip() else []
    later = _words(last) if asides else set()
    for aside in reversed(asides):
        if not _is_said_again(aside.text, later):
            parts.insert(0, before_the_loop(aside.text) or aside.text)
            later |= _words(aside.text)
    return "\n\n".join(parts)


def _is_said_again(text: str, later: set[str]) -> bool:
    """Whether later text repeats `text`. One changed name or figure is a correction; more make it a new text."""
    words, particulars = _words(text), _words(" ".join(re.findall(_PARTICULAR, text)))
    return len(words & later) >= len(words) * _SAID_AGAIN and len(particulars - later) <= 1


def _is_substantial(aside: Aside, turn: State, last: str, policy: Policy) -> bool:
    substance, said = _substance(aside), sentences(aside.text)
    if not substance or aside.tools <= policy.bookkeeping:
        return substance > 0
    # A call that gathers facts makes its aside predate them. Ticking off the to-do list gathers none.
    is_gathering = aside.tools <= policy.repeatable | policy.shells and aside.tools != {todo.TOOL}
    working = (step for tool, step in turn.last_called.items() if tool not in (*policy.bookkeeping, todo.TOOL))
    is_last = all(step <= aside.step for step in working)
    is_signed_off = is_last and sum(_length(one) for one in sentences(last) if not is_sign_off(one)) < _LINE
    is_interim = is_narration(said[-1]) and not re.search(_SAVING, said[-1].lower())
    has_result = not is_gathering or re.search(_FIGURE, aside.text)
    if is_signed_off and has_result and not (is_interim or is_json(aside.text)):
        return True
    if is_gathering and is_narration(said[-1]) and _length(last) >= _PARAGRAPH:  # on the way to a full answer
        return substance >= 2 * _PARAGRAPH
    stands_out = aside.text.count("\n") >= 2 or (is_signed_off and len(said) > 1)
    return substance >= (_LINE if stands_out else _PARAGRAPH)


def is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and bool(msgspec.json.decode(text, type=msgspec.Raw))
    except (msgspec.DecodeError, RecursionError):
        return False


def _substance(aside: Aside) -> int:
    return sum(_length(sentence) + 1 for sentence in sentences(aside.text) if not is_narration(sentence))


def _length(text: str) -> int:
    """A character of Chinese, Japanese or Korean says about as much as three letters."""
    return len(text) + (0 if text.isascii() else 2 * sum(character >= "\u2e80" for character in text))


def _words(text: str) -> set[str]:
    return set(re.findall(_WORD, text.lower()))
