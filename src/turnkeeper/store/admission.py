"""Accepting a message: deduplicate and store it in one transaction, before anything is acknowledged."""

import hashlib

import msgspec
from msgspec import Struct

from turnkeeper.core.endings import Reason
from turnkeeper.core.entries import Accepted
from turnkeeper.core.errors import ConflictError, QueueFullError
from turnkeeper.core.messages import User
from turnkeeper.store import journal, observed, settling
from turnkeeper.store.ids import new_id
from turnkeeper.store.protocol import Change, Db
from turnkeeper.store.submission import Submission

_DEEPEST_INTERRUPT = 3
_RETRIES_COME_FOR = 900

_NOBODY = "nobody"  # owns a turn that is left to a gateway, or the command that admitted it would run it


class Admitted(Struct, frozen=True):
    turn: str
    is_new: bool


class _Place(Struct, frozen=True):
    """How a new turn stands to the one that is under way."""

    depth: int = 0
    host: str | None = None
    supersedes: int | None = None


async def admit(db: Db, submission: Submission, now: float, *, parent: str | None = None) -> Admitted:
    key, digest = _identity(submission)
    if key and (first := await _turn_with_key(db, key, digest)):
        return Admitted(first, is_new=False)
    if submission.is_retry and not key and (first := await _turn_of_a_lost_try(db, digest, now)):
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
    owner = _NOBODY if submission.hosted and not (db.hosting or parent) else db.me
    place = await _place(db, submission, history, sender, refusal is None) if submission.session else _Place()
    turn = new_id("t", now)
    ((n,),) = await db.run(
        """INSERT INTO turns (id, session, history, origin, sender, dedup_key, digest, depth, host, parent,
                              owner, hosted, can_ask, status, created_at)
           VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, 'queued', $14) RETURNING n""",
        *(turn, session, history, submission.origin, sender, key, digest, place.depth, place.host, parent),
        *(owner, submission.hosted, submission.can_ask, now),
    )
    await journal.insert(db, n, 0, [_accepted(submission, refusal, now)])
    if submission.observed:
        await observed.watch(db, n, session)
    if place.supersedes:
        await settling.stop(db, place.supersedes, Reason.SUPERSEDED, now)
    db.announce(Change(turn, session, "queued"))
    return Admitted(turn, is_new=True)


async def reserve(db: Db, session: str, origin: str | None, now: float) -> None:
    """From now on, a message of any other origin ends as `refused` there. None frees the session."""
    await db.run(
        """INSERT INTO sessions (name, only_from, created_at, updated_at) VALUES ($1, $2, $3, $3)
           ON CONFLICT (name) DO UPDATE SET only_from = $2""",
        *(session, origin, now),
    )


async def known(db: Db, origin: str, key: str) -> str | None:
    """The turn that was made for a key, if any."""
    return await _turn_with_key(db, _hashed(origin, key), None)


async def repeated(db: Db, submission: Submission) -> str | None:
    """The turn that this very request has made already, if it has a key."""
    key, digest = _identity(submission)
    return await _turn_with_key(db, key, digest) if key else None


async def hang_up(db: Db, turn: str) -> bool:
    """Its caller is about to be told to try again. False if it has ended, so that there is no need."""
    return bool(await db.run("UPDATE turns SET hung_up = TRUE WHERE id = $1 AND ended_at IS NULL RETURNING 1", turn))


def _hashed(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values)).hexdigest()[:32]


def _identity(one: Submission) -> tuple[str | None, str | None]:
    if one.key is None and one.is_retry is None:
        return None, None
    agent = (one.choices.agent, one.choices.instructions)
    request = (one.session, one.text, one.images, one.earlier, agent, one.deliver, one.busy)
    return one.key and _hashed(one.origin, one.key), _hashed(*request) if one.same_request else None


async def _turn_of_a_lost_try(db: Db, digest: str | None, now: float) -> str | None:
    """One whose caller has not had its ending: it is open, or the caller left, or a restart came between.

    A restart counts for the latest alone, since a caller that sent the same again was done with the one before.
    """
    rows = await db.run(
        """SELECT n, id, TRUE, FALSE FROM turns WHERE ended_at IS NULL AND digest = $1
           UNION ALL SELECT n, id, reason = 'client_disconnected', attempts > 1 OR hung_up FROM turns
               WHERE ended_at > $2 AND digest = $1""",
        *(digest, now - _RETRIES_COME_FOR),
    )
    for age, (_, turn, is_lost, spans_a_restart) in enumerate(sorted(map(tuple, rows), reverse=True)):
        if is_lost or (spans_a_restart and not age):
            return str(turn)
    return None


async def _turn_with_key(db: Db, key: str, digest: str | None) -> str | None:
    await db.lock(key)
    for turn, first_digest in await db.run("SELECT id, digest FROM turns WHERE dedup_key = $1", key):
        if digest not in (None, first_digest):
            raise ConflictError(f"That idempotency key was used for another message, in turn {turn}. Use a new key.")
        return str(turn)
    return None


def _accepted(one: Submission, refusal: str | None, now: float) -> Accepted:
    return Accepted(
        at=now,
        message=User(one.text, one.images),
        choices=one.choices,
        sender=one.sender,
        deliver=one.deliver,
        earlier=one.earlier,
        may_be_silent=one.may_be_silent,
        compact=one.compact,
        refusal=refusal,
        title=one.title,
        context=one.context,
        zone=one.zone,
    )


async def _place(db: Db, submission: Submission, history: int, sender: str | None, is_welcome: bool) -> _Place:
    """Apply `busy`. Only its own sender, or the operator, may interrupt or steer a turn; others queue."""
    ahead = await db.run(
        """SELECT n, id, sender, depth, stop, started_at IS NOT NULL, history, hosted, owner FROM turns
           WHERE session = $1 AND ended_at IS NULL ORDER BY n""",
        submission.session,
    )
    if not ahead:
        return _Place()
    for _, turn, *_, hosted, owner in ahead if submission.busy == "reject" else ():
        if hosted or await db.is_alive(owner):  # a killed command's turn is superseded instead
            raise ConflictError(f"The session is busy with turn {turn}. Wait for it, or queue the message.")
    n, turn, its_sender, depth, stop, has_started, its_history, *_ = ahead[0]
    if len(ahead) - has_started >= submission.max_queued:
        raise QueueFullError(f"{submission.max_queued} messages are waiting in this session. Send it again later.")
    if is_welcome and not stop and sender in (None, its_sender):
        if submission.busy == "steer" and its_history == history:
            await db.run("UPDATE turns SET steered = TRUE WHERE n = $1", n)
            return _Place(host=turn)
        if submission.busy == "interrupt" and has_started and depth < _DEEPEST_INTERRUPT:
            return _Place(depth + 1, supersedes=n)
    return _Place()
