"""The one function that ends a turn, and the ways to it for a turn that is not ours to run."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Concatenate

from turnkeeper.core.actions import End
from turnkeeper.core.closing import closing, report, warning
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Delegated, Ended, Entry
from turnkeeper.core.errors import DamageError
from turnkeeper.core.state import State, fold
from turnkeeper.store import damaged_journals, delegated, fence, journal, outbox, remote_turns, rollups, search
from turnkeeper.store.damage import S, unless_damaged
from turnkeeper.store.fence import Position
from turnkeeper.store.filters import TurnFilter
from turnkeeper.store.notifications import TurnChanged
from turnkeeper.store.protocol import Db, P

_NOT_RESUMED = (Reason.SHUTDOWN, Reason.RESTART, Reason.EXPIRED)


async def settle(
    db: Db, position: Position, unsaved: Sequence[Entry], turn: State, end: End, now: float
) -> list[Entry]:
    """End a turn, and return the entries that closed it. Whatever must follow from an ending commits here, with it."""
    await db.lock(position.session)
    has_children = any(one.started and one.checked and one.checked.subtask for one in turn.open_calls.values())
    found = await unless_damaged(db, delegated.begun, position.n, turn) if has_children else ()
    begun = () if isinstance(found, DamageError) else found
    last = closing(turn, end, now, begun)
    ending = last[-1]
    assert isinstance(ending, Ended)
    await _part(db, ending, fence.advance, position, [*unsaved, *last], turn, "nothing")
    ((origin, sender, parent),) = await db.run(
        """UPDATE turns SET status = $2, reason = $3, ended_at = $4, claim = NULL, deadline = NULL, children = 0
           WHERE n = $1 RETURNING origin, sender, parent""",
        *(position.n, end.reason.status.value, end.reason.value, now),
    )
    db.notify(position.changed("ended", ending=ending))
    found_by = TurnFilter(position.session, end.reason.status.value, end.reason.value, origin, sender, parent)
    await search.index(db, position.n, turn.accepted, ending, **found_by.facets)
    if end.reason is not Reason.STEERED:
        await _part(db, ending, outbox.add_ending, position.n, turn.accepted.deliver, ending)
        if end.reason is Reason.SUPERSEDED and turn.accepted.has_sender:
            await _warn_sender(db, position, turn.accepted.deliver[0], ending, warning(turn, begun))
        await _pass_on(db, position, turn, ending)
    if turn.remote_requests:
        await _part(db, ending, remote_turns.queue_stop, position.n, turn.endpoint, ending)
    if turn.open_calls or end.reason is Reason.STORE_DAMAGED:
        await _part(db, ending, _stop_children, position.turn, end.reason, now)
    if parent and not await _part(db, ending, _tell_parent, parent, position.turn, turn, ending):
        for (n,) in await db.run("SELECT n FROM turns WHERE id = $1", parent):  # it would wait for ever
            await stop(db, n, end.reason, now)
    await rollups.add(db, origin, turn, ending)
    return last


async def _part(
    db: Db,
    ending: Ended,
    step: Callable[Concatenate[Db, S, P], Awaitable[object]],
    subject: S,
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> bool:
    """An ending for damage leaves out each part that damage prevents, and then this is False."""
    if ending.reason is Reason.STORE_DAMAGED:
        return not isinstance(await unless_damaged(db, step, subject, *args, **kwargs), DamageError)
    await step(db, subject, *args, **kwargs)
    return True


async def stop(db: Db, n: int, reason: Reason, now: float) -> None:
    """A turn that is being run is asked to stop, and its runner ends it. Any other open turn ends here."""
    for (session,) in await db.run("SELECT session FROM turns WHERE n = $1", n):
        await db.lock(session)
    # A steer that has joined is part of its host now, and ends with it.
    query = "SELECT id, session, origin, claim, owner, stop FROM turns WHERE n = $1 AND ended_at IS NULL AND NOT joined"
    for turn, session, origin, claim, owner, earlier in await db.run(query, n):
        if claim is None or not await db.is_alive(owner):
            await end_unclaimed(db, n, reason, now)
        elif not earlier:
            await db.run("UPDATE turns SET stop = $2 WHERE n = $1", n, reason.value)
            db.notify(TurnChanged(turn, session, origin, "stopping", stop=reason))


async def end_unclaimed(db: Db, n: int, reason: Reason, now: float, damage: DamageError | None = None) -> None:
    """End a turn that nobody is running: it is queued or waiting, or its owner is dead."""
    ((turn_id, session, origin, seq, claim, stop),) = await db.run(
        "UPDATE turns SET owner = $2 WHERE n = $1 RETURNING id, session, origin, seq, claim, stop", n, db.me
    )
    turn = await unless_damaged(db, damaged_journals.whole, n)
    if isinstance(turn, DamageError):
        damage = turn
        turn = await damaged_journals.state(db, n, now)
    if damage:
        reason = Reason.STORE_DAMAGED
    elif reason is not Reason.STEERED:
        reason = Reason.CANCELLED if turn.tail is None else Reason(stop or reason)
    end = End(reason, error=str(damage) if damage else None)
    await settle(db, Position(n, turn_id, session, origin, seq, claim), [], turn, end, now)


async def _warn_sender(db: Db, position: Position, target: str, ending: Ended, doubt: str) -> None:
    """Its successor answers there, so it is told only of effects in doubt. One that came over the API does not."""
    query = "SELECT n FROM turns WHERE session = $1 AND n > $2 AND depth > 0 ORDER BY n LIMIT 1"
    note = ending.notice
    for (n,) in await db.run(query, position.session, position.n):
        note = doubt if target in fold(await journal.read(db, n)).accepted.deliver else note
    if note:
        await outbox.add_note(db, [target], note, ending.at)


async def _pass_on(db: Db, position: Position, turn: State, ending: Ended) -> None:
    """End the steers that joined this turn, and wake the session if more is waiting."""
    told = set(turn.accepted.deliver)
    query = "SELECT n, id, origin, joined AND host = $2 FROM turns WHERE session = $1 AND ended_at IS NULL ORDER BY n"
    behind = await db.run(query, position.session, position.turn)
    for n, _, _, has_joined in behind:
        if has_joined:
            await _part(db, ending, _answer_a_steer, n, told, ending)
            await end_unclaimed(db, n, Reason.STEERED, ending.at)
    for _, waiting, origin, _ in [row for row in behind if not row[3]][:1]:
        db.notify(TurnChanged(waiting, position.session, origin, "queued"))


async def _answer_a_steer(db: Db, n: int, told: set[str], ending: Ended) -> None:
    targets = [target for target in fold(await journal.read(db, n)).accepted.deliver if target not in told]
    told.update(targets)
    await outbox.add_ending(db, n, targets, ending)


async def _stop_children(db: Db, parent: str, reason: Reason, now: float) -> None:
    for (n,) in await db.run("SELECT n FROM turns WHERE parent = $1 AND ended_at IS NULL", parent):
        await stop(db, n, reason, now)


async def _tell_parent(db: Db, parent: str, child: str, turn: State, ending: Ended) -> None:
    """The ending is the result of the parent's call. The last child to end wakes the parent."""
    for (session,) in await db.run("SELECT session FROM turns WHERE id = $1", parent):
        await db.lock(session)
    for n, session, origin, seq, children in await db.run(
        """UPDATE turns SET seq = seq + 1, children = children - 1,
               status = CASE WHEN children = 1 THEN 'queued' ELSE status END
           WHERE id = $1 AND children > 0 RETURNING n, session, origin, seq, children""",
        parent,
    ):
        (call,) = (e.call for e in await journal.read(db, n) if isinstance(e, Delegated) and e.turn == child)
        await journal.insert(db, n, seq, [report(call, turn, ending)])
        db.notify(TurnChanged(parent, session, origin, "progress" if children else "queued"))
        if ending.reason in _NOT_RESUMED:  # the parent was running too, though nobody held it
            await stop(db, n, ending.reason, ending.at)
