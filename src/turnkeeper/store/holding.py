"""What the holder of a claim can write besides its journal: taking in steers, and letting the turn go."""

from collections.abc import Sequence

from turnkeeper.core.actions import Delegate, Park, Release
from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Delegated, Entry, Released, Steered
from turnkeeper.core.state import State, fold
from turnkeeper.store import admission, fence, journal, outbox
from turnkeeper.store.fence import Position, ReplacedError
from turnkeeper.store.ids import new_id
from turnkeeper.store.protocol import Change, Db
from turnkeeper.store.submission import Submission


async def join_steers(db: Db, position: Position, unsaved: Sequence[Entry], turn: State, now: float) -> list[Entry]:
    """Commit `unsaved`, and after it the messages that wait to steer this turn, which are returned."""
    await db.lock(position.session)
    if (seq := (await _held(db, position))[0]) != position.seq:  # an earlier try did commit
        return (await journal.read(db, position.n, position.seq + 1))[len(unsaved) : seq - position.seq]
    steers = await db.run(
        """UPDATE turns SET joined = TRUE WHERE session = $1 AND host = $2 AND ended_at IS NULL AND NOT joined
           RETURNING n, id""",
        *(position.session, position.turn),
    )
    joined: list[Entry] = []
    for n, steer in sorted(map(tuple, steers)):
        accepted = fold(await journal.read(db, n)).accepted
        joined.append(Steered(now, steer, accepted.message, accepted.context))
    await fence.advance(db, position, [*unsaved, *joined], turn, "nothing")
    await db.run("UPDATE turns SET steered = FALSE WHERE n = $1", position.n)
    return joined


async def let_go(
    db: Db, position: Position, unsaved: Sequence[Entry], turn: State, action: Park | Delegate | Release, now: float
) -> Reason | None:
    """End the claim and leave the turn open. If a stop was asked for, write nothing and return it."""
    await db.lock(position.session)
    _, stop, hosted = await _held(db, position)
    if stop:
        return Reason(stop)
    last: Sequence[Entry]
    status, deadline, children = "queued", None, 0
    match action:
        case Park(asked):
            last, status, deadline = [asked], "waiting", asked.deadline
            if turn.accepted.sender.chat:
                await outbox.add_request(db, position.n, turn.accepted.deliver, asked)
            db.announce(Change(position.turn, position.session, "waiting"))
        case Delegate(errands):
            last = [await _delegate(db, position, action, *errand, bool(hosted), now) for errand in errands]
            status, children = "running", len(errands)
        case Release():
            last = [Released(now)]
            db.announce(Change(position.turn, position.session, "queued"))
    await fence.advance(db, position, [*unsaved, *last], turn, "nothing")
    await db.run(
        "UPDATE turns SET status = $2, deadline = $3, children = $4, claim = NULL WHERE n = $1",
        *(position.n, status, deadline, children),
    )
    return None


async def _held(db: Db, position: Position) -> tuple[int, str | None, bool]:
    query = "SELECT seq, stop, hosted FROM turns WHERE n = $1 AND claim = $2"
    for seq, stop, hosted in await db.run(query, position.n, position.claim):
        return seq, stop, hosted
    raise ReplacedError


async def _delegate(
    db: Db, parent: Position, action: Delegate, call: str, errand: str, hosted: bool, now: float
) -> Delegated:
    session = new_id("s", now)
    child = Submission(text=errand, origin="delegate", session=session, choices=action.choices, hosted=hosted)
    return Delegated(now, call, (await admission.admit(db, child, now, parent=parent.turn)).turn, session)
