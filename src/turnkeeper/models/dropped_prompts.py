"""Detects from the reported token count that a server silently cut the prompt to fit its window."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from turnkeeper.core.messages import Assistant, Message, User
from turnkeeper.models.protocol import Request
from turnkeeper.models.sizes import estimated_tokens

# No tokenizer needs fewer tokens than there are such pieces, give or take a few.
_PIECE = r"[a-zA-Z]{1,12}|\d{1,3}|[\u3040-\u9fff\uac00-\ud7af]{1,2}|[^\W\d]{1,6}"  # slow to compile, so not at import
_MOST_BYTES_A_PIECE = 4.5
_SLACK = 32  # tokens by which a chat template may vary
_SMALLEST_WINDOW = 2048  # the least that Ollama has had as its default
_USUAL_WINDOW = 4096
_MOST_CHARACTERS_A_TOKEN = 8  # prose has about 4, and code fewer
_SHORT_PROMPT = 16_000  # characters; this fits the smallest default window


class OllamaCounts:
    """Ollama leaves out the oldest messages of a prompt that is too long, and then the front of what is left."""

    def __init__(self) -> None:
        self._largest = 0  # the largest count so far, which must have fitted the window

    def shows_a_drop(self, request: Request, counted: int) -> bool:
        self._largest = max(self._largest, counted)
        memo, messages = {} if request.memo is None else request.memo, request.messages
        fixed = _fewest_tokens((request.system, *(tool.decode() for tool in request.tools)))
        known_fixed, length, earlier = memo.get(self, (None, 0, 0))
        if known_fixed != fixed:
            length, earlier = 0, fixed
        # A history only grows, so an earlier count is a tighter bound than any estimate of the same messages.
        fewest = earlier + _fewest_tokens(_always_shown(messages[length:]))
        if counted < fewest - _SLACK:
            return fewest > _SMALLEST_WINDOW and not _may_leave_out_the_cache(messages, counted, fixed)
        if counted >= _SMALLEST_WINDOW and counted.bit_count() == 1 and estimated_tokens(request) > counted:
            return True
        if not _holds_transient_reasoning(messages):
            memo[self] = fixed, len(messages), max(counted, fewest)
        return False

    def may_hide_a_drop(self, request: Request, counted: int) -> bool:
        """Whether the count is inconclusive. With no earlier count, a small drop looks like text with few tokens."""
        if len(request.messages) < 3 or self in (request.memo or {}):
            return False
        return _SMALLEST_WINDOW // 2 < counted < estimated_tokens(request) * 0.9

    def likely_window(self) -> int:
        """Guess an unreported window. It holds every count so far, and is usually a power of two."""
        if self._largest <= _SMALLEST_WINDOW and _is_a_whole_window(self._largest):
            return self._largest
        return max(1 << (self._largest - 1).bit_length(), _USUAL_WINDOW)


def _may_leave_out_the_cache(messages: Sequence[Message], counted: int, fixed: int) -> bool:
    """Some releases count only what they had not cached. A true count of a cut prompt still has the system prompt."""
    if _is_a_whole_window(counted):
        return False
    start = max((place + 1 for place, one in enumerate(messages) if isinstance(one, Assistant)), default=0)
    newest = _fewest_tokens(_texts(messages[start:]))
    return counted < min(fixed, _SMALLEST_WINDOW // 2) or newest <= counted < fixed + newest


def _is_a_whole_window(counted: int) -> bool:
    return counted >= _SMALLEST_WINDOW - 8 and (counted + 8) % 1024 <= 16


def _holds_transient_reasoning(messages: Sequence[Message]) -> bool:
    """A chat template shows reasoning only until the next user message, so the count may then fall."""
    since_the_user = takewhile(lambda message: not isinstance(message, User), reversed(messages))
    return any(isinstance(message, Assistant) and message.reasoning for message in since_the_user)


def _always_shown(messages: Iterable[Message]) -> Iterable[str]:
    """Some chat templates show only the text or only the calls of a message that has both."""
    for message in messages:
        if isinstance(message, Assistant) and message.calls:
            yield "" if message.text else " ".join(call.arguments for call in message.calls)
        else:
            yield message.text


def _texts(messages: Iterable[Message]) -> Iterable[str]:
    for message in messages:
        yield message.text
        if isinstance(message, Assistant):
            yield from (call.arguments for call in message.calls)


def _fewest_tokens(texts: Iterable[str]) -> int:
    text = " ".join(texts)
    return int(min(len(re.findall(_PIECE, text)) * 0.9, len(text.encode(errors="replace")) / _MOST_BYTES_A_PIECE))


def warning_of_a_drop(request: Request, body_bytes: int, counted: int) -> str | None:
    """Return a warning, once per session, if a server other than Ollama counted implausibly few tokens."""
    plausible = max(counted * _MOST_CHARACTERS_A_TOKEN, _SHORT_PROMPT)
    memo = {} if request.memo is None else request.memo
    if not counted or body_bytes <= plausible or warning_of_a_drop in memo:
        return None
    characters = len(request.system) + sum(map(len, _texts(request.messages)))
    if characters <= plausible:  # the body was large with images or reasoning, which are counted otherwise
        return None
    memo[warning_of_a_drop] = True
    return (
        f"The provider counted {counted:,} input tokens for {characters:,} characters, so it may have dropped part of"
        " the prompt. Raise its context size, or lower context_window."
    )
