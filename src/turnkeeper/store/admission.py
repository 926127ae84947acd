"""Accepting a message: deduplicate and store it in one transaction, before anything is acknowledged."""

from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Accepted, Envelope
from turnkeeper.core.errors import ConflictError, QueueFullError
from turnkeeper.core.messages import User
from turnkeeper.store import cursors, journal, restores, sdk_retries, settling
from turnkeeper.store.ids import new_id
from turnkeeper.store.keys import hashed
from turnkeeper.store.notifications import TurnChanged
from turnkeeper.store.protocol import Db
from turnkeeper.store.submission import Admitted, Submission

_DEEPEST_INTERRUPT = 3

_NOBODY = "nobody"  # owns a turn that is left to a gateway, or the command that admitted it would run it


class _Placement(Struct, frozen=True):
    """How a new turn stands to the one that is under way."""

    depth: int = 0
    host: str | None = None
    supersedes: int | None = None


async def admit(db: Db, submission: Submission, now: float, *, parent: str | None = None) -> Admitted:
    key, digest = _identity(submission)
    if first := await _earlier_turn(db, submission, key, digest, now):
        return Admitted(first, is_new=False)
    session = submission.session or new_id("s", now)
    await db.lock(session)
    ((history, only_from),) = await db.run(
        """INSERT INTO sessions (name, created_at, updated_at) VALUES ($1, $2, $2)
           ON CONFLICT (name) DO UPDATE SET updated_at = $2, history = sessions.history + $3
           RETURNING history, only_from""",
        *(session, now, int(submission.fresh)),
    )
    refusal = None
    if only_from not in (None, submission.origin):
        refusal = f"The session {session} belongs to {only_from}, and takes no other messages."
    sender = f"{submission.origin}:{submission.sender.user}" if submission.sender.user else None
    owner = _NOBODY if submission.on_gateway and not (db.is_gateway or parent) else db.me
    place = await _place(db, submission, history, sender, refusal is None) if submission.session else _Placement()
    turn = new_id("t", now)
    admitted_by = db.me if submission.is_retry is not None and not key else None
    ((n,),) = await db.run(
        """INSERT INTO turns (id, session, history, origin, sender, dedup_key, digest, depth, host, parent,
                              owner, hosted, can_ask, created_at, admitted_by, status, history_id)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, 'queued', coalesce(
               (SELECT CASE WHEN history = $3 THEN history_id END FROM turns WHERE session = $2
                ORDER BY n DESC LIMIT 1), $1))
           RETURNING n""",
        *(turn, session, history, submission.origin, sender, key, digest, place.depth, place.host, parent),
        *(owner, submission.on_gateway, submission.can_ask, now, admitted_by),
    )
    envelope = {name: getattr(submission, name) for name in Envelope.__struct_fields__}
    await journal.insert(db, n, 0, [Accepted(now, User(submission.text, submission.images), refusal, **envelope)])
    if submission.due_at is not None:
        await restores.doubt_if_missed(db, turn, submission.due_at)
    if submission.observed:
        await cursors.watch(db, n, session)
    if place.supersedes:
        await settling.stop(db, place.supersedes, Reason.SUPERSEDED, now)
    db.notify(TurnChanged(turn, session, submission.origin, "queued"))
    return Admitted(turn, is_new=True)


async def known(db: Db, origin: str, key: str) -> str | None:
    """The turn that was made for a key, if any."""
    return await _turn_with_key(db, hashed(origin, key), None)


async def sent_before(db: Db, submission: Submission, now: float) -> str | None:
    """The turn that this very request has made already. Matching a retry that has no key is a write."""
    key, digest = _identity(submission)
    return await _earlier_turn(db, submission, key, digest, now)


async def stop_by_key(db: Db, origin: str, key: str, now: float) -> None:
    """Stop the key's turn. If there is none, its request may still be on its way, and will be refused."""
    dedup_key = hashed(origin, key)
    await db.lock(dedup_key)
    for (n,) in await db.run("SELECT n FROM turns WHERE dedup_key = $1", dedup_key):
        return await settling.stop(db, n, Reason.USER_STOP, now)
    await db.run("INSERT INTO stopped_keys (dedup_key) VALUES ($1) ON CONFLICT DO NOTHING", dedup_key)
    return None


def _identity(one: Submission) -> tuple[str | None, str | None]:
    if one.key is None and one.is_retry is None:
        return None, None
    agent = (one.options.agent, one.options.instructions)
    request = (one.session, one.text, one.images, one.earlier, agent, one.deliver, one.busy)
    return one.key and hashed(one.origin, one.key), hashed(*request) if one.same_request else None


async def _earlier_turn(db: Db, one: Submission, key: str | None, digest: str | None, now: float) -> str | None:
    if key:
        return await _turn_with_key(db, key, digest)
    return await sdk_retries.take(db, digest, now) if one.is_retry and digest else None


async def _turn_with_key(db: Db, key: str, digest: str | None) -> str | None:
    await db.lock(key)
    for turn, first_digest in await db.run(
        """SELECT id, digest FROM turns WHERE dedup_key = $1
           UNION ALL SELECT NULL, NULL FROM stopped_keys WHERE dedup_key = $1""",
        key,
    ):
        if turn is None:
            raise ConflictError("That idempotency key was stopped before its message came. Use a new key.")
        if digest not in (None, first_digest):
            raise ConflictError(f"That idempotency key was used for another message, in turn {turn}. Use a new key.")
        return str(turn)
    return None


async def _place(db: Db, submission: Submission, history: int, sender: str | None, is_welcome: bool) -> _Placement:
    """Apply `busy`. Only its own sender, or the operator, may interrupt or steer a turn; others queue."""
    ahead = await db.run(
        """SELECT n, id, sender, depth, stop, started_at IS NOT NULL, history, hosted, owner FROM turns
           WHERE session = $1 AND ended_at IS NULL ORDER BY n""",
        submission.session,
    )
    if not ahead:
        return _Placement()
    for _, turn, *_, on_gateway, owner in ahead if submission.busy == "reject" else ():
        if on_gateway or await db.is_alive(owner):  # a killed command's turn is superseded instead
            raise ConflictError(f"The session is busy with turn {turn}. Wait for it, or queue the message.")
    n, turn, its_sender, depth, stop, has_started, its_history, *_ = ahead[0]
    if len(ahead) - has_started >= submission.max_queued:
        raise QueueFullError(f"{submission.max_queued} messages are waiting in this session. Send it again later.")
    if is_welcome and not stop and sender in (None, its_sender):
        if submission.busy == "steer" and its_history == history:
            await db.run("UPDATE turns SET steered = TRUE WHERE n = $1", n)
            return _Placement(host=turn)
        if submission.busy == "interrupt" and has_started and depth < _DEEPEST_INTERRUPT:
            return _Placement(depth + 1, supersedes=n)
    return _Placement()
