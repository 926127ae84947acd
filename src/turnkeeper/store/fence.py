"""The fenced write: a writer may append to a journal only if it knows the journal's current position and claim."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from turnkeeper.core.budgets import charges
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Ended, Entry, Requested
from turnkeeper.core.state import State
from turnkeeper.store import journal, ledger
from turnkeeper.store.damage import unless_damaged
from turnkeeper.store.notifications import Change, TurnChanged
from turnkeeper.store.protocol import Db, Row

InterruptOn = Literal["nothing", "stops", "stops and steers"]
Interruption = Reason | Literal["steer"]
_ADVANCE = """
    UPDATE turns SET seq = $seq, model_calls = $calls, tool_calls = $turn.tool_calls, spent = $turn.known_cost,
        input_tokens = $turn.usage.input_tokens, cache_read_tokens = $turn.usage.cache_read_tokens,
        output_tokens = $turn.usage.output_tokens, cache_write_tokens = $turn.usage.cache_write_tokens,
        reasoning_tokens = $turn.usage.reasoning_tokens, cost_usd = $turn.usage.cost_usd, awaited_usd = $awaited
    WHERE n = $at.n AND seq = $at.seq AND claim IS NOT DISTINCT FROM $at.claim
      AND ($on = 'nothing' OR stop IS NULL) AND NOT ($on = 'stops and steers' AND steered)"""


class Position(Struct, frozen=True):
    """Where a writer believes a journal stands. If it stands anywhere else, the writer has been replaced."""

    n: int
    turn: str
    session: str
    origin: str
    seq: int
    claim: int | None

    def changed(self, what: Change, ending: Ended | None = None) -> TurnChanged:
        return TurnChanged(self.turn, self.session, self.origin, what, ending=ending)


class ReplacedError(Exception):
    """The turn has another owner now, or has ended."""


async def advance(
    db: Db, position: Position, entries: Sequence[Entry], turn: State, interrupt_on: InterruptOn, requests: int = 0
) -> Interruption | None:
    """Appends the entries, and counts what they used. If a stop or steer is due, returns it and writes nothing.

    `requests` counts the model requests that are among the entries but not yet in `turn`.
    """
    seq, calls = position.seq + len(entries), turn.model_calls + requests
    request = entries[-1] if requests else turn.awaited
    awaited = request.prompt_usd if isinstance(request, Requested) else 0.0
    if await db.count_changed(_ADVANCE, at=position, seq=seq, turn=turn, calls=calls, awaited=awaited, on=interrupt_on):
        await journal.insert(db, position.n, position.seq + 1, entries)
        for charge in charges(entries):
            await unless_damaged(db, ledger.add, charge, turn)
        db.notify(position.changed("progress"))
        return None
    row = await held(db, position)
    if row.seq == seq:  # An earlier try did commit, though it reported a failure.
        return None
    if row.seq != position.seq:
        raise ReplacedError
    return Reason(row.stop) if row.stop else "steer"


async def held(db: Db, position: Position) -> Row:
    """Returns the turn's row, or raises ReplacedError if the position's claim has ended."""
    query = "SELECT seq, stop, hosted AS on_gateway FROM turns WHERE n = $at.n AND claim = $at.claim"
    for row in await db.run(query, at=position):
        return row
    raise ReplacedError
