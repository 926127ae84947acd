"""Live text of turns that run elsewhere. A node with a reader asks for what it lacks, so a lost reply is no gap."""

import asyncio

import msgspec

from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.services import Preview
from turnkeeper.store.postgres.store import PostgresStore
from turnkeeper.store.protocol import Change, News

_WANTED, _TEXT = "text wanted", "text"
_SECONDS = 0.1
_MOST_CHARACTERS = 1000  # in one reply, which then fits a notification whatever its script


class StreamRelay:
    def __init__(self, engine: Engine, store: PostgresStore) -> None:
        self._services, self._running, self._vault = engine.services, engine.dispatcher.running, engine.vault
        self._store = store
        self._relayed_previews: dict[str, Preview] = {}
        engine.listeners.append(self._hear)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            elsewhere = set(self._services.progress.turns) - self._running.keys()
            for turn in self._relayed_previews.keys() - elsewhere:
                if self._services.previews.get(turn) is self._relayed_previews.pop(turn):
                    del self._services.previews[turn]
            for turn in elsewhere:
                self._ask(turn)

    def _ask(self, turn: str) -> None:
        preview = self._relayed_previews.setdefault(turn, Preview(-1))
        self._services.previews[turn] = preview
        self._store.notifier.send([News(_WANTED, f"{turn} {preview.seq} {sum(map(len, preview.parts))}")])

    def _hear(self, change: Change | News | None) -> None:
        if isinstance(change, News) and change.topic == _WANTED:
            turn, seq, had = change.key.split()
            self._answer(turn, int(seq), int(had))
        elif isinstance(change, News) and change.topic == _TEXT:
            turn, *rest = msgspec.json.decode(change.key)
            if turn in self._relayed_previews and turn not in self._running:
                self._take(turn, *rest)

    def _answer(self, turn: str, seq: int, had: int) -> None:
        if turn in self._running and (preview := self._services.previews.get(turn)):
            start = had if seq == preview.seq else 0
            if text := "".join(preview.parts)[start : start + _MOST_CHARACTERS]:
                reply = (turn, preview.seq, start, self._vault.encrypt(text))  # half a secret has no shape to seal by
                self._store.notifier.send([News(_TEXT, msgspec.json.encode(reply).decode())])

    def _take(self, turn: str, seq: int, start: int, encrypted: str) -> None:
        if seq > self._relayed_previews[turn].seq:
            self._services.previews[turn] = self._relayed_previews[turn] = Preview(seq)
        preview, text = self._relayed_previews[turn], self._vault.decrypt(encrypted)
        if text and (seq, start) == (preview.seq, sum(map(len, preview.parts))):
            preview.parts.append(text)
            self._services.progress.wake(turn)
            if len(text) == _MOST_CHARACTERS:
                self._ask(turn)
