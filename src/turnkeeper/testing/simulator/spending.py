"""The simulated user's budget: what the replies cost, and checks of the ledger, the stop and the warning."""

import itertools
import re
from collections.abc import Iterator, Sequence

from turnkeeper.core.budgets import charges
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Interrupted, ModelFailed, Replied, Requested
from turnkeeper.core.replies import Usage
from turnkeeper.core.turns import TurnRecord
from turnkeeper.store.protocol import Db
from turnkeeper.testing.simulator.world import World

BUDGET = 100
_CHEAP = 1 / 1024  # Sums of this are exact.


def next_usage(world: World) -> Usage:
    """One reply of a schedule takes the budget past its warning, or in every tenth schedule uses it up."""
    if sum(map(len, world.said.values())) != world.seed % 3:
        return Usage(cost_usd=_CHEAP)
    return Usage(cost_usd=BUDGET if world.seed % 10 == 7 else BUDGET * 7 / 8)


def spent(records: Sequence[TurnRecord]) -> float:
    return sum(charge.dollars for record in records for charge in charges(record.entries))


async def breaches(db: Db, records: Sequence[TurnRecord]) -> list[str]:
    """`records` are oldest first."""
    # The home's rows include what the deleted guest spent.
    query = """SELECT sum(CASE person WHEN '#' THEN -spent ELSE spent END) FROM spending
               GROUP BY CASE person WHEN '#' THEN '' ELSE person END, length"""
    stored = set(await db.column(query) or [0])
    wrong = [f"The ledger has {sorted(stored)}, where the journals have {spent(records)}."] * (
        stored != {spent(records)}
    )
    return [*wrong, *_check_stops(records), *_check_warning(records), *_check_lost_replies(records)]


def _check_stops(records: Sequence[TurnRecord]) -> Iterator[str]:
    """A session's turns run one after another, so none of its later calls was in flight when the budget ran out."""
    stopped = set[str]()
    for record in records:
        for entry in record.entries:
            if isinstance(entry, Requested) and record.turn.session in stopped:
                yield f"Turn {record.turn.id} called the model, though the budget was used up."
            elif isinstance(entry, Replied) and entry.reply.charge == BUDGET:
                stopped.add(record.turn.session)


def _check_lost_replies(records: Sequence[TurnRecord]) -> Iterator[str]:
    """Each request has one outcome before the next request: a reply, an error, or the charge for a lost reply."""
    for record in records:
        kinds = (
            type(one) for one in record.entries if isinstance(one, Requested | Replied | ModelFailed | Interrupted)
        )
        if any((first is Requested) == (second is Requested) for first, second in itertools.pairwise(kinds)):
            yield f"A request of turn {record.turn.id} was not charged exactly once."


def _check_warning(records: Sequence[TurnRecord]) -> Iterator[str]:
    warnings = sum(bool(re.search("Your (monthly )?budget", record.turn.notice or "")) for record in records)
    answered = (one for one in records if one.turn.reason is Reason.ANSWERED and one.turn.origin != "delegate")
    is_due = spent(records) < BUDGET and any(spent([record]) > BUDGET / 2 for record in answered)
    if not is_due <= warnings <= (spent(records) > BUDGET / 2):
        yield f"The budget's warning was given {warnings} times."
