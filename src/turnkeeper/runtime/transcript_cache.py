"""Caches sessions' histories between turns, so that turn 200 neither loads nor encodes the 199 before it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, field

from turnkeeper.core.entries import Entry
from turnkeeper.core.transcript import Transcript

_MOST_SESSIONS = 256
_MOST_TOKENS = 4_000_000


class CachedTranscript(Struct):
    transcript: Transcript = field(default_factory=Transcript)
    memo: dict[object, Any] = {}  # the messages as the models have encoded them

    def extend(self, entries: Iterable[Entry]) -> None:
        encoded = self.transcript.messages
        for entry in entries:
            self.transcript.apply(entry)
        if self.transcript.messages is not encoded:
            self.memo = {}


class TranscriptCache:
    """A history is keyed by its last turn, so a turn that another process ran simply causes a cache miss."""

    def __init__(self) -> None:
        self._kept: dict[str, CachedTranscript] = {}
        self._tokens = 0
        self._deletions = 0

    def __len__(self) -> int:
        return len(self._kept)

    def clear_if_stale(self, deletions: int) -> None:
        """Clear the cache if the store's count of deletions has changed, since a history may hold deleted text."""
        if deletions != self._deletions:
            self._kept, self._tokens, self._deletions = {}, 0, deletions

    def take(self, last_turn: str) -> CachedTranscript | None:
        if history := self._kept.pop(last_turn, None):
            self._tokens -= history.transcript.tokens(0)
        return history

    def keep(self, last_turn: str, history: CachedTranscript, deletions: int) -> None:
        """`deletions` is the count from when the history was read."""
        if deletions != self._deletions:
            return
        self._kept[last_turn] = history
        self._tokens += history.transcript.tokens(0)
        while len(self._kept) > _MOST_SESSIONS or self._tokens > _MOST_TOKENS:
            self.take(next(iter(self._kept)))
