"""The conversations that were held in a terminal. Each history of a session, from one reset to the next, is one."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from turnkeeper.core.entries import Accepted, TurnOptions
from turnkeeper.core.messages import User
from turnkeeper.core.people import shown_session
from turnkeeper.core.text import one_line
from turnkeeper.store import damaged_journals
from turnkeeper.store.protocol import Db, Row

_ORIGINS = "('cli', 'hermes')"
_LONGEST_TITLE = 200
# A session that a job, a bot or a program began stays theirs, even if somebody has written to it from a terminal.
_SPANS = f"""
    SELECT session, turns.history, sessions.history AS current_history, min(n) AS first_turn, max(n) AS last_turn,
           max(turns.created_at) AS used_at
    FROM turns JOIN sessions ON name = session
    WHERE origin IN {_ORIGINS} AND space || '' = $space AND only_from IS NULL AND account IS NULL
    GROUP BY session, turns.history, sessions.history
    HAVING (SELECT origin FROM turns oldest WHERE oldest.session = turns.session ORDER BY n LIMIT 1) IN {_ORIGINS}
    ORDER BY used_at DESC, last_turn DESC"""
_COST = """
    WITH RECURSIVE counted (id, cost_usd, is_used) AS (
        SELECT id, cost_usd, model_calls > 0 AND (input_tokens + output_tokens + tool_calls > 0 OR status = 'completed')
        FROM turns WHERE session = $session
        UNION ALL SELECT child.id, child.cost_usd, child.input_tokens + child.output_tokens > 0
        FROM counted JOIN turns child ON child.parent = counted.id)
    SELECT sum(cost_usd), count(*) - count(cost_usd) FROM counted WHERE is_used"""


class PastConversation(Struct, frozen=True):
    session: str
    history: int
    is_current: bool  # False once its session has been reset
    title: str
    last_turn: str
    copy_of: str  # the last turn of the conversation that this one went on from, if any
    is_imported: bool  # and nobody has written to it here
    options: TurnOptions  # of its latest turn
    used_at: float


class Cost(NamedTuple):
    known_usd: float | None
    unpriced_turns: int


async def spans(db: Db, space: str) -> list[Row]:
    """Returns a row for each conversation, the most recently used first. No journal is read."""
    return await db.run(_SPANS, space=space)


async def described(db: Db, rows: Sequence[Row]) -> list[PastConversation]:
    """Secrets are masked. A conversation that is damaged, or has just been deleted, is left out."""
    found = []
    for row in rows:
        first = last = await damaged_journals.entry(db, row.first_turn, 0, masked=True)
        if row.last_turn != row.first_turn:
            last = await damaged_journals.entry(db, row.last_turn, 0, masked=True)
        if isinstance(first, Accepted) and isinstance(last, Accepted):
            turn, origin = await db.one("SELECT id, origin FROM turns WHERE n = $n", n=row.last_turn)
            one = PastConversation(
                session=shown_session(row.session),
                history=row.history,
                is_current=row.history == row.current_history,
                title=_title(first),
                last_turn=turn,
                copy_of=first.copy_of,
                is_imported=origin != "cli",
                options=last.options,
                used_at=row.used_at,
            )
            found.append(one)
    return found


def _title(first: Accepted) -> str:
    message = next(one for one in (*first.earlier, first.message) if isinstance(one, User))
    files = ", ".join(file.filename for file in message.files)
    return one_line(first.title or message.text or files, _LONGEST_TITLE) or "(no text)"


async def last_started(db: Db, session: str, history: int | None) -> str | None:
    """Returns the latest turn that the model has seen of that history, or else of the session's current one."""
    if history is None:
        history = await db.value("SELECT history FROM sessions WHERE name = $session", session=session) or 0
    query = """SELECT id FROM turns WHERE session = $session AND history = $history AND started_at IS NOT NULL
               ORDER BY n DESC LIMIT 1"""
    return await db.value(query, session=session, history=history)


async def cost(db: Db, session: str) -> Cost | None:
    """Returns what the session's turns have cost, with the turns that they delegated. None if no model has replied."""
    found = Cost(*await db.one(_COST, session=session))
    return None if found == Cost(None, 0) else found


async def inputs(db: Db, space: str, turns: Sequence[str]) -> dict[str, str]:
    """Returns the masked text of each of these turns that the space still has."""
    found, query = {}, "SELECT n FROM turns JOIN sessions ON name = session WHERE id = $id AND space = $space"
    for turn in turns:
        for n in await db.column(query, id=turn, space=space):
            if isinstance(first := await damaged_journals.entry(db, n, 0, masked=True), Accepted):
                found[turn] = first.message.text
    return found
