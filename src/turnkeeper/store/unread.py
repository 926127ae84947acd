"""What other sessions have delivered to a target, such as a reminder, until the target's own session has read it."""

from msgspec.structs import replace

from turnkeeper.config.users import inbox_path, senders_mark
from turnkeeper.core.endings import Answer
from turnkeeper.core.entries import Accepted, Delivered, Ended
from turnkeeper.core.files import Attachment
from turnkeeper.core.people import group_of
from turnkeeper.core.text import clip
from turnkeeper.store import files, journal, quotations, spaces
from turnkeeper.store.blobs.rows import sha256_of
from turnkeeper.store.protocol import Db, Row

# A delivery that is being sent counts, since a person may answer it before its receipt is stored. So does one
# that arrived in part, as when only a file of it was refused.
ARRIVED = "is_news AND (status = 'sent' OR status = 'sending' OR (status = 'dead' AND parts_sent > 0))"
_MOST = 10
_IN_ALL = 8000  # characters, few enough for a small context window


async def take(db: Db, target: str, reader: int, seq: int) -> tuple[Delivered, ...]:
    """Returns the latest unread deliveries for an entry of a turn, oldest first, and marks all of them as read."""
    if not (unread := await forget(db, target)):
        return ()
    found: list[Delivered] = []
    sources: list[Row] = []
    is_in_a_group = bool((held := await spaces.holder(db, target)) and group_of(held.space))
    for row in _latest(unread):
        one = await _delivered(db, row, is_in_a_group=is_in_a_group)
        if row.status == "dead":
            one = replace(one, text=f"[Only a part of this reached the chat: {row.error}]\n{one.text}")
        if one.text:
            found.append(one)
            sources.append(row)
    for place, row in enumerate(reversed(sources)):
        await quotations.add(db, reader, seq, place, row.turn, row.session)
    longest = _fair_share(sorted(len(one.text) for one in found))
    return tuple(replace(one, text=clip(one.text, longest)) for one in reversed(found))


def _latest(rows: list[Row]) -> list[Row]:
    """Newest first. A task's files come apart from its note, so they are counted apart."""
    rows = sorted(rows, key=lambda row: row.n, reverse=True)
    kinds = [row for row in rows if row.kind == "files"], [row for row in rows if row.kind != "files"]
    kept = {row.n for of_a_kind in kinds for row in of_a_kind[:_MOST]}
    return [row for row in rows if row.n in kept]


def _fair_share(lengths: list[int]) -> int:
    """Returns the length to clip to, so that short texts stay whole and long texts share the rest of the room."""
    room = _IN_ALL
    for place, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - place)):
            return share
        room -= length
    return _IN_ALL


async def forget(db: Db, target: str) -> list[Row]:
    """Marks the target's unread deliveries as read, and returns them. A note's row is kept only while it is unread."""
    query = f"UPDATE deliveries SET is_news = FALSE WHERE target = $target AND {ARRIVED}"
    rows = await db.run(f"{query} RETURNING n, kind, turn, session, body, created_at, status, error", target=target)
    for note in (row for row in rows if row.kind != "ending"):
        await db.run("DELETE FROM deliveries WHERE n = $n AND status = 'sent'", n=note.n)
    return rows


async def _delivered(db: Db, delivery: Row, *, is_in_a_group: bool) -> Delivered:
    """A steer has the ending of the turn it joined, which may have been deleted since."""
    own = db.vault.open(delivery.body, str) if delivery.body else ""
    query = """SELECT ended.id, first.body, last.body FROM turns own
               JOIN turns ended ON ended.id = CASE WHEN own.joined THEN own.host ELSE own.id END
               JOIN entries first ON first.turn = ended.n AND first.seq = 0
               JOIN entries last ON last.turn = ended.n AND last.seq = ended.seq WHERE own.n = $turn"""
    for turn, first, last in await db.run(query, turn=delivery.turn) if delivery.turn else ():
        accepted, ending = journal.decode(db, first), journal.decode(db, last)
        assert isinstance(accepted, Accepted) and isinstance(ending, Ended)
        answer = ending.answer or Answer("", "partial")
        names = [f"[File: {one.file.filename}] {one.caption}".strip() for one in answer.sent]
        parts = (own, *names) if delivery.kind == "files" else (answer.text, *names, ending.notice)
        stored = await files.sent_by(db, turn) if answer.files else []
        copies = [_copy(one, is_in_a_group) for one in stored if one.file.id in {file.id for file in answer.files}]
        return Delivered(delivery.created_at, "\n\n".join(filter(None, parts)), accepted.title, tuple(copies))
    return Delivered(delivery.created_at, own)


def _copy(sent: files.StoredFile, is_in_a_group: bool) -> Attachment:
    """In a group its name has its user's mark, so that deleting the user finds it."""
    file, mark = sent.file, senders_mark(sent.user) if is_in_a_group else ""
    path = inbox_path(sha256_of(sent.blob), file.filename, mark)
    return Attachment(sent.blob, file.filename, file.media_type, file.bytes, path, f"[It has a file, saved as {path}]")
