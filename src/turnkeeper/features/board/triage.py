"""`[board] triage` files each failed turn as a card. It observes the journal, so no crash can lose a failure."""

from collections.abc import Sequence

from msgspec.structs import replace

from turnkeeper.core.endings import Status
from turnkeeper.core.entries import Ended, Entry
from turnkeeper.core.text import fenced
from turnkeeper.core.turns import Turn
from turnkeeper.features.board import queries
from turnkeeper.features.board.queries import Card, StoredTask, TaskProgress
from turnkeeper.runtime.engine import Engine
from turnkeeper.runtime.observers import ObserverCall
from turnkeeper.store.ids import new_id
from turnkeeper.store.protocol import Db


class Triage:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def read(self, seq: int, entry: Entry, turn: Turn) -> Sequence[ObserverCall]:
        has_failed = isinstance(entry, Ended) and turn.status is Status.FAILED
        return [lambda: self._engine.store.write(_file_card, turn, self._engine.clock.now())] if has_failed else ()


async def _file_card(db: Db, turn: Turn, now: float) -> None:
    await db.lock(queries.LOCK)
    if await queries.needs_no_card(db, turn.id):
        return
    trouble = f"{turn.reason} {turn.origin}"  # failures with the same reason and origin share one card
    body = f"Turn {turn.id} failed: {turn.notice}\n\n{fenced(turn.error.message if turn.error else '')}"
    card = Card(f"Turns from {turn.origin} fail with {str(turn.reason).replace('_', ' ')}", body)
    if (task := await queries.card_for(db, trouble)) is None:
        task = StoredTask(card, TaskProgress(), new_id("k", now), "triage", now, now, trouble=trouble)
        await queries.save_new(db, task)
    task.progress = replace(task.progress, repeats=task.progress.repeats + 1)
    await queries.save(db, task, now)
    await queries.link(db, task.id, "failure", turn.id)
