"""The one function that ends a turn, and how to stop or end a turn that this process is not running."""

from collections.abc import Sequence
from typing import Literal

from turnkeeper.core.actions import End
from turnkeeper.core.closing import closing, report, warning
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Delegated, Ended, Entry, Interrupted
from turnkeeper.core.errors import DamageError
from turnkeeper.core.state import State, fold
from turnkeeper.store import (
    damaged_journals,
    delegated,
    fence,
    files,
    journal,
    outbox,
    quotations,
    remote_turns,
    rollups,
    spaces,
)
from turnkeeper.store.damage import S, Step, unless_damaged
from turnkeeper.store.fence import Position
from turnkeeper.store.notifications import TurnChanged
from turnkeeper.store.protocol import Db, P, T
from turnkeeper.store.search import index

_NOT_RESUMED = (Reason.SHUTDOWN, Reason.RESTART, Reason.EXPIRED)


async def settle(
    db: Db, position: Position, unsaved: Sequence[Entry], turn: State, end: End, now: float
) -> list[Entry]:
    """End a turn, and return the entries that closed it. Whatever must follow from an ending commits here, with it."""
    await db.lock(position.session)
    has_children = any(one.started and one.checked and one.checked.subtask for one in turn.open_calls.values())
    found = await unless_damaged(db, delegated.calls_with_effects, position.n, turn) if has_children else ()
    begun = () if isinstance(found, DamageError) else found
    last = closing(turn, end, now, begun)
    ending = last[-1]
    assert isinstance(ending, Ended)
    await _part(db, ending, fence.advance, position, [*unsaved, *last], turn, "nothing")
    query = """UPDATE turns SET status = $status, reason = $reason, ended_at = $now, claim = NULL, deadline = NULL,
                   children = 0 WHERE n = $n RETURNING origin, parent, is_stale"""
    status, reason = end.reason.status.value, end.reason.value
    row = await db.one(query, n=position.n, status=status, reason=reason, now=now)
    db.notify(position.changed("ended", ending=ending))
    # A damaged index must not keep a turn from ending.
    await unless_damaged(db, index.add, position.n, turn.accepted, ending, has_searched=index.TOOL in turn.last_called)
    if end.reason is not Reason.STEERED:
        await _part(db, ending, outbox.add_ending, position.n, turn.accepted.deliver, ending)
        if end.reason is Reason.SUPERSEDED and turn.accepted.has_sender:
            await _warn_sender(db, position, turn.accepted.deliver[0], ending, warning(turn, begun))
        await _pass_on(db, position, turn, ending)
    if turn.remote_requests:
        await _part(db, ending, remote_turns.queue_stop, position.n, turn.accepted.options, turn.endpoint, ending)
    if turn.open_calls or end.reason is Reason.STORE_DAMAGED:
        await _part(db, ending, _stop_children, position.turn, end.reason, now)
    if row.parent and not await _part(db, ending, _report_to_parent, row.parent, position.turn, turn, ending):
        for n in await db.column("SELECT n FROM turns WHERE id = $parent", parent=row.parent):
            await stop(db, n, end.reason, now)  # The parent would otherwise wait for ever.
    if row.is_stale:
        await _part(db, ending, quotations.erase_summaries_in, position.n)
    await rollups.add(db, row.origin, turn, ending)
    if turn.accepted.has_sender:
        await _part(db, ending, spaces.keep_with_its_past, position.n, position.session, turn.accepted.options.space)
    return last


async def _part(db: Db, ending: Ended, step: Step[S, P, T], subject: S, /, *args: P.args, **kwargs: P.kwargs) -> bool:
    """Runs one part of an ending. A turn that ends for damage skips a part that damage prevents, and gets False."""
    if ending.reason is Reason.STORE_DAMAGED:
        return not isinstance(await unless_damaged(db, step, subject, *args, **kwargs), DamageError)
    await step(db, subject, *args, **kwargs)
    return True


async def stop(db: Db, n: int, reason: Reason, now: float) -> None:
    """A turn that is being run is asked to stop, and its runner ends it. Any other open turn ends here."""
    await lock_session_of(db, "n", n)
    # A steer that has joined another turn is part of that turn now, and ends with it.
    query = "SELECT id, session, origin, claim, owner, stop FROM turns WHERE n = $n AND ended_at IS NULL AND NOT joined"
    for turn in await db.run(query, n=n):
        if turn.claim is None or not await db.is_alive(turn.owner):
            await end_unclaimed(db, n, reason, now)
        elif not turn.stop:
            await db.run("UPDATE turns SET stop = $reason WHERE n = $n", n=n, reason=reason.value)
            db.notify(TurnChanged(turn.id, turn.session, turn.origin, "stopping", stop=reason))


async def lock_session_of(db: Db, column: Literal["n", "id"], turn: int | str) -> None:
    for session in await db.column(f"SELECT session FROM turns WHERE {column} = $turn", turn=turn):
        await db.lock(session)


async def end_unclaimed(db: Db, n: int, reason: Reason, now: float, damage: DamageError | None = None) -> None:
    """End a turn that nobody is running: it is queued or waiting, or its owner is dead."""
    query = "UPDATE turns SET owner = $db.me WHERE n = $n RETURNING n, id AS turn, session, origin, seq, claim, stop"
    row = await db.one(query, n=n)
    turn = await unless_damaged(db, damaged_journals.whole, n)
    if isinstance(turn, DamageError):
        damage = turn
        turn = await damaged_journals.state(db, n, now)
    if damage:
        reason = Reason.STORE_DAMAGED
    elif reason is not Reason.STEERED:
        reason = Reason.CANCELLED if turn.tail is None else Reason(row.stop or reason)
    end = End(reason, error=str(damage) if damage else None)
    lost = [Interrupted(now, "", turn.awaited.prompt_usd)] if turn.awaited else []
    await settle(db, row.into(Position), lost, turn, end, now)


async def _warn_sender(db: Db, position: Position, target: str, ending: Ended, doubt: str) -> None:
    """Sends a superseded turn's notice, or only its effects in doubt if the successor answers at the same target."""
    query = "SELECT n FROM turns WHERE session = $at.session AND n > $at.n AND depth > 0 ORDER BY n LIMIT 1"
    successor = await db.value(query, at=position)
    is_answered = successor and target in fold(await journal.read(db, successor)).accepted.deliver
    if note := doubt if is_answered else ending.notice:
        await outbox.add_note(db, [target], note, ending.at)


async def _pass_on(db: Db, position: Position, turn: State, ending: Ended) -> None:
    """End the steers that joined this turn, and wake the session if more is waiting."""
    answered = set(turn.accepted.deliver)
    query = """SELECT n, id, origin, joined AND host = $at.turn AS has_joined FROM turns
               WHERE session = $at.session AND ended_at IS NULL ORDER BY n"""
    behind = await db.run(query, at=position)
    for steer in behind:
        if steer.has_joined:
            await _part(db, ending, _answer_a_steer, steer.n, answered, ending)
            await end_unclaimed(db, steer.n, Reason.STEERED, ending.at)
    if waiting := [row for row in behind if not row.has_joined]:
        db.notify(TurnChanged(waiting[0].id, position.session, waiting[0].origin, "queued"))


async def _answer_a_steer(db: Db, n: int, answered: set[str], ending: Ended) -> None:
    targets = [target for target in fold(await journal.read(db, n)).accepted.deliver if target not in answered]
    answered.update(targets)
    await outbox.add_ending(db, n, targets, ending)


async def _stop_children(db: Db, parent: str, reason: Reason, now: float) -> None:
    for n in await db.column("SELECT n FROM turns WHERE parent = $parent AND ended_at IS NULL", parent=parent):
        await stop(db, n, reason, now)


async def _report_to_parent(db: Db, parent: str, child: str, turn: State, ending: Ended) -> None:
    """The ending is the result of the parent's call. The last child to end wakes the parent."""
    await lock_session_of(db, "id", parent)
    query = """UPDATE turns SET seq = seq + 1, children = children - 1,
                   status = CASE WHEN children = 1 THEN 'queued' ELSE status END
               WHERE id = $parent AND children > 0 RETURNING n, session, origin, seq, children"""
    for row in await db.run(query, parent=parent):
        (call,) = (e.call for e in await journal.read(db, row.n) if isinstance(e, Delegated) and e.turn == child)
        await journal.insert(db, row.n, row.seq, [report(call, turn, ending)])
        if ending.answer and ending.answer.files:
            await files.pass_to_parent(db, child, row.n)
        db.notify(TurnChanged(parent, row.session, row.origin, "progress" if row.children else "queued"))
        if ending.reason in _NOT_RESUMED:  # The parent counts as running too, though nobody held a claim on it.
            await stop(db, row.n, ending.reason, ending.at)
