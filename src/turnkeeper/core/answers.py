"""A turn's answer: its last reply, after whatever of substance the model wrote beside its tool calls."""

import re

from turnkeeper.core.endings import Answer
from turnkeeper.core.policy import Policy
from turnkeeper.core.state import Aside, State
from turnkeeper.core.wording import is_acknowledgement, is_narration, sentences

_PARAGRAPH = 200  # characters
_LINE = 80
_PHRASE = 20
_SAID_AGAIN = 0.7  # of a text's words


def whole(turn: State, policy: Policy, last: str) -> str:
    parts = [last] if last.strip() else []
    for aside in reversed(turn.asides):
        if _is_substantial(aside, last, policy) and not _is_said_again(aside.text, " ".join(parts)):
            parts.insert(0, aside.text)
    return "\n\n".join(parts)


def partial(turn: State, policy: Policy, last: str) -> Answer | None:
    """For a turn that did not get to finish. With nothing else to show, a remark beside a call is better than none."""
    remarks = [aside.text for aside in turn.asides if not is_acknowledgement(aside.text)]
    text = whole(turn, policy, last) or "".join(remarks[-1:])
    return Answer(text, "partial") if text else None


def _is_substantial(aside: Aside, last: str, policy: Policy) -> bool:
    said = sentences(aside.text)
    if said and is_narration(said[-1]) and _length(last) >= _PARAGRAPH and not aside.tools <= policy.bookkeeping:
        return False  # it is thinking aloud on the way to a full answer
    length = sum(_length(sentence) + 1 for sentence in said if not is_narration(sentence))
    if aside.tools <= policy.bookkeeping:
        return length >= _PHRASE
    stands_out = aside.text.count("\n") >= 2 or length >= 3 * _length(last)
    return length >= (_LINE if stands_out else _PARAGRAPH)


def _length(text: str) -> int:
    """A character of Chinese, Japanese or Korean says about as much as three letters."""
    return len(text) + (0 if text.isascii() else 2 * sum(character >= "\u2e80" for character in text))


def _is_said_again(text: str, later: str) -> bool:
    words = set(re.findall(r"\w+", text.lower()))
    return len(words.intersection(re.findall(r"\w+", later.lower()))) >= len(words) * _SAID_AGAIN
