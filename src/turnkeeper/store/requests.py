"""What people ask of an open turn or a session: stop, decide, resume, reset."""

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Asked, Decided
from turnkeeper.core.errors import ConflictError, InvalidInputError, NotFoundError
from turnkeeper.core.turns import Decision
from turnkeeper.store import approvals, journal, settling, system_events, unread, views
from turnkeeper.store.notifications import TurnChanged
from turnkeeper.store.protocol import Db


async def stop(db: Db, turn: str, reason: Reason, now: float) -> None:
    await settling.stop(db, await views.number(db, turn), reason, now)


async def _locked(db: Db, turn: str) -> int:
    n = await views.number(db, turn)
    for (session,) in await db.run("SELECT session FROM turns WHERE n = $1", n):
        await db.lock(session)
    return n


async def decide(db: Db, turn: str, pending: str, decision: Decision, now: float) -> None:
    n = await _locked(db, turn)
    asked = await _asked(db, n)
    if asked is None or asked.pending.id != pending or await _is_overdue(db, n, now):
        raise ConflictError(f"Turn {turn} is not waiting for that any more. Fetch the turn to see where it stands.")
    await _go_on(db, n, _decided(turn, asked, decision, now))
    if decision.always:
        await approvals.remember(db, (await views.accepted(db, turn)).options.user, asked.pending.rules, now)
    ((owner,),) = await db.run("SELECT owner FROM turns WHERE n = $1", n)
    if not await db.is_alive(owner):
        await db.run("UPDATE turns SET owner = $2, hosted = (hosted OR $3) WHERE n = $1", n, db.me, db.is_gateway)


def _decided(turn: str, asked: Asked, decision: Decision, now: float) -> Decided:
    kind, approve, answer = asked.pending.kind, decision.approve, decision.answer
    if decision.always and not (kind == "approval" and approve):
        raise InvalidInputError("Only an approval can be given for always.")
    if approve is False:
        return Decided(now, asked.call, "denied", answer or "")
    if kind == "question" and answer:
        return Decided(now, asked.call, "answered", answer)
    if kind == "question" or approve is None:
        wanted = "approve, true or false" if kind == "approval" else "an answer"
        raise InvalidInputError(f"Turn {turn} is waiting for {wanted}.")
    if answer:
        raise InvalidInputError("An approval carries no answer. Approve without one, or deny with your reason.")
    if decision.always and not asked.pending.rules:
        raise InvalidInputError("This request cannot be approved for always. Approve it for this once, or deny it.")
    return Decided(now, asked.call, "approved", always=decision.always)


async def expire(db: Db, turn: str, now: float) -> None:
    n = await _locked(db, turn)
    if await _is_overdue(db, n, now):
        await withdraw(db, turn, now)


async def withdraw(db: Db, turn: str, now: float) -> None:
    """Stop waiting for a person, as if nobody had replied."""
    n = await _locked(db, turn)
    if asked := await _asked(db, n):
        await _go_on(db, n, Decided(now, asked.call, "expired"))


async def move_deadlines(db: Db, step: float, now: float) -> None:
    """The wall clock has stepped, so the deadlines of this process's turns, or of a gateway's, step with it."""
    await db.run(
        """UPDATE turns SET deadline = deadline + $1
           WHERE deadline > $2 AND CASE WHEN hosted THEN $3 ELSE owner = $4 END""",
        *(step, now - step, db.is_gateway, db.me),
    )


async def _is_overdue(db: Db, n: int, now: float) -> bool:
    """By the row and not by the journal, since only the row follows a step of the clock."""
    return bool(await db.run("SELECT 1 FROM turns WHERE n = $1 AND deadline <= $2", n, now))


async def _asked(db: Db, n: int) -> Asked | None:
    for (seq,) in await db.run("SELECT seq FROM turns WHERE n = $1 AND status = 'waiting'", n):
        (asked,) = await journal.read(db, n, seq)
        assert isinstance(asked, Asked), "a waiting turn's journal ends on its question"
        return asked
    return None


async def _go_on(db: Db, n: int, decided: Decided) -> None:
    ((turn, session, origin, seq),) = await db.run(
        """UPDATE turns SET status = 'queued', deadline = NULL, seq = seq + 1 WHERE n = $1
           RETURNING id, session, origin, seq""",
        n,
    )
    await journal.insert(db, n, seq, [decided])
    db.notify(TurnChanged(turn, session, origin, "queued"))


async def adopt(db: Db, turn: str, can_ask: bool, now: float) -> None:
    """Take over a turn whose owner is gone, with those ahead of it in its session and those that it delegated."""
    n = await _locked(db, turn)
    ahead = await db.run(
        """SELECT n, id, session, origin, owner FROM turns
           WHERE session = (SELECT session FROM turns WHERE n = $1 AND ended_at IS NULL)
             AND ended_at IS NULL AND n <= $1""",
        n,
    )
    for number, one, session, origin, owner in ahead:
        if not await db.is_alive(owner):
            await db.run("UPDATE turns SET owner = $2, can_ask = $3 WHERE n = $1", number, db.me, can_ask)
            db.notify(TurnChanged(one, session, origin, "queued"))
            if (asked := await _asked(db, number)) and (not can_ask or await _is_overdue(db, number, now)):
                await _go_on(db, number, Decided(now, asked.call, "expired"))
            for (child,) in await db.run("SELECT id FROM turns WHERE parent = $1 AND ended_at IS NULL", one):
                await adopt(db, child, False, now)
        elif number == n and owner != db.me:
            raise ConflictError(
                f"Turn {turn} belongs to a process that is still running. Wait for it, or stop the turn."
            )


async def reset(db: Db, session: str, now: float, *, origin: str, user: str = "") -> None:
    """Begin a new history. Turns that were accepted before stay in the old one."""
    await db.lock(session)
    if not await db.run(
        "UPDATE sessions SET history = history + 1, updated_at = $2 WHERE name = $1 RETURNING 1", session, now
    ):
        raise NotFoundError(f"There is no session named {session!r}.")
    await unread.forget(db, session)
    started = "SELECT n FROM turns WHERE session = $1 AND started_at IS NOT NULL AND ended_at IS NULL"
    for (n,) in await db.run(started, session):
        await settling.stop(db, n, Reason.SESSION_RESET, now)
    await system_events.add(db, "session.reset", now, session=session, origin=origin, user=user)
