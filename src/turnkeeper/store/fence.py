"""The fenced write: only whoever knows where a journal stands may add to it."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Ended, Entry
from turnkeeper.core.state import State
from turnkeeper.store import journal
from turnkeeper.store.notifications import (
    TurnChanged,
)
from turnkeeper.store.protocol import Db

InterruptOn = Literal["nothing", "stops", "stops and steers"]
Interruption = Reason | Literal["steer"]


class Position(Struct, frozen=True):
    """Where a writer believes a journal stands. If it stands anywhere else, the writer has been replaced."""

    n: int
    turn: str
    session: str
    origin: str
    seq: int
    claim: int | None

    def changed(
        self, what: Literal["queued", "progress", "waiting", "ended"], ending: Ended | None = None
    ) -> TurnChanged:
        return TurnChanged(self.turn, self.session, self.origin, what, ending=ending)


class ReplacedError(Exception):
    """The turn has another owner now, or has ended."""


async def advance(
    db: Db, position: Position, entries: Sequence[Entry], turn: State, interrupt_on: InterruptOn, requests: int = 0
) -> Interruption | None:
    """Append, and bring the row's totals up to date; or write nothing, and return what has to be heeded first.

    `requests` are among the entries but not yet in `turn`.
    """
    usage, seq = turn.usage, position.seq + len(entries)
    moved = await db.run(
        """UPDATE turns SET seq = $6, model_calls = $7, tool_calls = $8, input_tokens = $9, output_tokens = $10,
               cache_read_tokens = $11, cache_write_tokens = $12, reasoning_tokens = $13, cost_usd = $14, spent = $15
           WHERE n = $1 AND seq = $2 AND claim IS NOT DISTINCT FROM $3
             AND NOT ($4 AND stop IS NOT NULL) AND NOT ($5 AND steered) RETURNING 1""",
        *(position.n, position.seq, position.claim, interrupt_on != "nothing", interrupt_on == "stops and steers"),
        *(seq, turn.model_calls + requests, turn.tool_calls, usage.input_tokens, usage.output_tokens),
        *(usage.cache_read_tokens, usage.cache_write_tokens, usage.reasoning_tokens, usage.cost_usd, turn.known_cost),
    )
    if moved:
        await journal.insert(db, position.n, position.seq + 1, entries)
        db.notify(position.changed("progress"))
        return None
    held = await db.run("SELECT seq, stop FROM turns WHERE n = $1 AND claim = $2", position.n, position.claim)
    if not held or held[0][0] not in (position.seq, seq):
        raise ReplacedError
    if held[0][0] == seq:  # an earlier try did commit, though it reported a failure
        return None
    return Reason(held[0][1]) if held[0][1] else "steer"
