"""The model's view of a session: journals folded into messages that a strict provider accepts.

A message that has been sent never changes, so each request extends the one before and prompt caches hit.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.entries import (
    Accepted,
    Briefed,
    Compacted,
    Ended,
    Entry,
    Nudge,
    Nudged,
    Outcome,
    Purpose,
    Recalled,
    Replied,
    Requested,
    Started,
    Steered,
    ToolFinished,
)
from turnkeeper.core.messages import Assistant, Message, Result, User
from turnkeeper.core.replies import Reply

_BRIDGE = Assistant("(I have not replied yet.)")  # keeps the roles alternating
_NOTHING = "(Nothing to report.)"
_SUMMARY = "[The earlier part of this conversation was replaced by this summary. It is background, not a task.]"
_PINNED = "[The request being worked on, word for word:]"


class Transcript:
    __slots__ = (
        "_accepted",
        "_estimated",
        "_pins",
        "_purpose",
        "_results",
        "_sent",
        "_unseen",
        "background",
        "began_elsewhere",
        "messages",
    )

    def __init__(self) -> None:
        self.messages: list[Message] = []  # a compaction makes a new list; otherwise its sent part only grows
        self.background = ""  # for the system prompt
        self.began_elsewhere = False  # a caller brought its beginning along
        self._sent = 0
        self._estimated = 0
        self._unseen = 0  # tokens that the provider counted beyond our estimate
        self._purpose = Purpose.STEP
        self._accepted: Accepted | None = None
        self._pins: list[tuple[int, User]] = []  # what the person said in this turn, and where it is
        self._results: dict[str, Result | None] = {}  # held until all are in, to go back in call order

    def tokens(self, fixed: int) -> int:
        """The size of the next request, by our estimate or by the provider's last count, whichever is more."""
        return self._estimated + max(fixed + len(self.background) // 4, self._unseen)

    @property
    def is_unsent(self) -> bool:
        """No provider has cached any of it, so the system prompt is still free to change."""
        return not self._sent

    def pinned_before(self, position: int) -> list[User]:
        return [message for where, message in self._pins if where < position]

    def apply(self, entry: Entry) -> None:  # noqa: C901 - one flat case for each kind of entry
        match entry:
            case Requested():
                self._purpose = entry.purpose
                self._sent = len(self.messages)
            case Replied() if self._purpose is Purpose.STEP:
                self._replied(entry.reply)
            case ToolFinished():
                self._finished(entry)
            case Accepted():
                self._accepted, self._pins = entry, []
            case Started() if self._accepted:
                self.began_elsewhere |= bool(self._accepted.earlier)
                for message in self._accepted.earlier:
                    self._append(message)
                self._pin(_introduced(self._accepted.message, self._accepted.context))
            case Steered():
                self._pin(_introduced(entry.message, entry.context))
            case Recalled():
                self.background = entry.text
            case Nudged(cause=Nudge.GUARDRAIL):  # in the result, where it reads as being about the call
                result = self._take_back()
                self._append(replace(result, text=f"{result.text}\n\n{entry.text}"))
            case Nudged() | Briefed() if entry.text:
                self._say(User(entry.text))
            case Compacted():
                self._compacted(entry)
            case Ended() if self._pins:  # a turn that never started leaves nothing
                self._close(entry)
            case _:
                pass

    def _append(self, message: Message) -> None:
        self.messages.append(message)
        self._estimated += estimate(message)

    def _take_back(self) -> Message:
        assert len(self.messages) > self._sent, "a message that was sent never changes"
        self._estimated -= estimate(self.messages[-1])
        return self.messages.pop()

    def _say(self, message: User) -> None:
        if self.messages and isinstance(last := self.messages[-1], User):
            if len(self.messages) > self._sent:
                self._take_back()
                message = join([last, message])
            else:
                self._append(_BRIDGE)
        self._append(message)

    def _pin(self, message: User) -> None:
        self._say(message)
        self._pins.append((len(self.messages) - 1, message))

    def _replied(self, reply: Reply) -> None:
        if reply.usage.input_tokens:
            self._unseen = reply.usage.input_tokens - self._estimated
        if reply.enters_history:
            self._append(reply.message)
            self._results = {call.id: None for call in reply.message.calls}

    def _finished(self, entry: ToolFinished) -> None:
        self._results[entry.call] = Result(entry.call, entry.text, entry.outcome is not Outcome.OK)
        results = [result for result in self._results.values() if result]
        if len(results) == len(self._results):
            self._results = {}
            for result in results:
                self._append(result)

    def _close(self, entry: Ended) -> None:
        """The turn's last message is the assistant's, and holds the answer and the boundary."""
        text = entry.answer.text if entry.answer else ""
        if isinstance(last := self.messages[-1], Assistant):
            if last.text == text and not entry.boundary:
                return
            self._take_back()
            text = text or last.text
        self._append(Assistant("\n\n".join(part for part in (text, entry.boundary) if part) or _NOTHING))

    def _compacted(self, entry: Compacted) -> None:
        cut = len(self.messages) - len(entry.kept)
        pinned = self.pinned_before(cut)
        head = join([User(f"{_SUMMARY}\n{entry.summary}"), *([User(_PINNED), *pinned] if pinned else [])])
        bridge = [_BRIDGE] if entry.kept and isinstance(entry.kept[0], User) else []
        self.messages = [head, *bridge, *entry.kept]
        shift = 1 + len(bridge) - cut
        self._pins = [(0 if where < cut else where + shift, message) for where, message in self._pins]
        self._sent, self._unseen, self.background = 0, 0, ""
        self._estimated = sum(map(estimate, self.messages))


def _introduced(message: User, context: str) -> User:
    return replace(message, text=f"{context}\n{message.text}") if context else message


def join(messages: Sequence[User]) -> User:
    text = "\n\n".join(message.text for message in messages)
    return User(text, tuple(image for message in messages for image in message.images))


def estimate(message: Message) -> int:
    """Tokens, roughly: four bytes each."""
    text = message.text
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    if isinstance(message, Assistant):
        size += sum(len(call.arguments) + 40 for call in message.calls)
    elif isinstance(message, User):
        size += 4000 * len(message.images)
    return size // 4 + 4


def with_last_word(messages: Sequence[Message], text: str) -> list[Message]:
    """The messages for a one-off request that ends on `text`."""
    if isinstance(last := messages[-1], User):
        return [*messages[:-1], join([last, User(text)])]
    return [*messages, User(text)]
