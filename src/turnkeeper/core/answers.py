"""A turn's answer: its last reply, after whatever of substance the model wrote beside its tool calls."""

import re

import msgspec

from turnkeeper.core.endings import Answer
from turnkeeper.core.policy import Policy
from turnkeeper.core.repetition import before_the_loop
from turnkeeper.core.state import Aside, State
from turnkeeper.core.wording import is_acknowledgement, is_narration, is_sign_off, sentences

_PARAGRAPH = 200  # characters
_LINE = 80
_SAID_AGAIN = 0.7  # of a text's words
_KEEPING = r"\b(?:(?:sav|not|writ|stor)(?:e|ing)|record|remember)"
_WORD = r"\w+(?:(?<=\d)[.,:/-]\d\w*)*"  # 1,240.50 is one
_PARTICULAR = rf"\b(?=[^\W\d]*+\d){_WORD}|(?<=[\w,:] )[A-ZÀ-ÞА-Я]\w+"  # a figure, or a name within a sentence
_FIGURE = r"(?<![\w.-])\d"


def whole(turn: State, policy: Policy, last: str) -> str:
    if _is_json(last):  # a program is going to parse it
        return last
    return _joined([one for one in turn.asides if _is_substantial(one, turn, last, policy)], last)


def partial(asides: list[Aside], last: str) -> Answer | None:
    """For a turn that did not get to finish. With nothing else to show, a remark beside a call is better than none."""
    remarks = [one for one in asides if not is_acknowledgement(one.text)]
    text = _joined([one for one in asides if _substance(one) >= _LINE], last) or _joined(remarks[-1:], "")
    return Answer(text, "partial") if text else None


def streamed(turn: State) -> Answer | None:
    """What the person may have seen before a stop. That is never text that a gate has yet to pass."""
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
    """One name or figure that differs is a correction. More make it another text of the same shape."""
    words, particulars = _words(text), _words(" ".join(re.findall(_PARTICULAR, text)))
    return len(words & later) >= len(words) * _SAID_AGAIN and len(particulars - later) <= 1


def _is_substantial(aside: Aside, turn: State, last: str, policy: Policy) -> bool:
    substance, said = _substance(aside), sentences(aside.text)
    if not substance or aside.tools <= policy.bookkeeping:
        return substance > 0
    is_looking = aside.tools <= policy.repeatable | policy.shells  # so that what it says comes before the facts
    is_last = all(step <= aside.step for tool, step in turn.last_called.items() if tool not in policy.bookkeeping)
    is_signed_off = is_last and sum(_length(one) for one in sentences(last) if not is_sign_off(one)) < _LINE
    goes_on = is_narration(said[-1]) and not re.search(_KEEPING, said[-1].lower())  # so it is an interim result
    if is_signed_off and not (goes_on or _is_json(aside.text)) and (not is_looking or re.search(_FIGURE, aside.text)):
        return True
    if is_looking and is_narration(said[-1]) and _length(last) >= _PARAGRAPH:  # on the way to a full answer
        return substance >= 2 * _PARAGRAPH
    stands_out = aside.text.count("\n") >= 2 or (is_signed_off and len(said) > 1)
    return substance >= (_LINE if stands_out else _PARAGRAPH)


def _is_json(text: str) -> bool:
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
