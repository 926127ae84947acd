"""Joining a message that a platform delivers in pieces: a long paste, an album, or forwards with a comment.

Each piece is stored as it comes, so a restart loses none. They are joined when they are handled.
"""

from collections.abc import Sequence
from typing import TypeVar

import msgspec
from msgspec.structs import asdict, replace

from turnkeeper.features.channels.adapters.protocol import Incoming, StoredMessage
from turnkeeper.features.channels.chats import typed_in
from turnkeeper.features.channels.queries import Received
from turnkeeper.runtime.commands import verdict_in

T = TypeVar("T")
V = TypeVar("V")
PASTE_SECONDS, FORWARD_SECONDS = 2.5, 1.0  # how long the next piece is waited for
_PASTE_GAP, _FORWARD_GAP = 5, 2  # the most seconds between two pieces, by the platform's whole-second clock
_MOST_REMEMBERED = 1000


class Burst(msgspec.Struct, frozen=True):
    rows: tuple[int, ...]  # in the inbox
    message: StoredMessage
    received_at: float  # of the first piece
    pause: float  # how long to wait for another piece


class Grouping:
    """Works out how each message relates to the earlier ones in its chat."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], StoredMessage] = {}  # by session and user
        self._talking: dict[str, str] = {}  # by session: who spoke last, if it was not to the bot

    def annotate(self, session: str, message: Incoming, *, was_missed: bool) -> StoredMessage:
        user = message.sender.user
        is_amid_talk = self._talking.get(session, user) != user
        stored = StoredMessage(**asdict(message), was_missed=was_missed, is_amid_talk=is_amid_talk)
        previous = self._latest.get((session, user))
        if previous and previous.id != stored.id and _continues(previous, stored):
            stored = replace(stored, follows=True, is_addressed=stored.is_addressed or previous.is_addressed)
        self.remember(session, stored)
        return stored

    def remember(self, session: str, message: StoredMessage) -> None:
        _put_bounded(self._latest, (session, message.sender.user), message)

    def note_speaker(self, session: str, message: Incoming) -> None:
        """Remember who last spoke to somebody other than the bot. Strangers count: a bare yes may be meant for them."""
        if message.is_addressed:
            self._talking.pop(session, None)
        elif message.pressed is None and verdict_in(message.text) is None:
            _put_bounded(self._talking, session, message.sender.user)


def _put_bounded(recent: dict[T, V], key: T, value: V) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > _MOST_REMEMBERED:
        del recent[next(iter(recent))]


def _continues(previous: Incoming, message: Incoming) -> bool:
    if previous.sent_at is None or message.sent_at is None:
        return False
    gap, typed, typed_before = message.sent_at - previous.sent_at, typed_in(message.text), typed_in(previous.text)
    if message.album and message.album == previous.album:
        return gap <= _PASTE_GAP
    if previous.forwards or message.forwards:
        is_comment = typed_before is None or typed_before.name in ("queue", "steer")
        return 0 <= gap <= _FORWARD_GAP and is_comment and typed is None
    is_text = bool(message.text) and not message.attachments and not (typed and not typed.arguments)
    return previous.joint is not None and 0 <= gap <= _PASTE_GAP and is_text


def pause_after(message: Incoming) -> float:
    """Return how long to wait for another piece, or 0 if the message is complete."""
    if message.joint is not None:
        return PASTE_SECONDS
    return FORWARD_SECONDS if message.album or message.forwards or message.has_forward_next else 0


def first_burst(unhandled: Sequence[Received]) -> Burst:
    """Join the pieces of the oldest unhandled message, skipping other people's messages between them."""
    rows: list[int] = []
    pieces: list[StoredMessage] = []
    for row in unhandled:
        piece = row.message
        if pieces and piece.sender.user != pieces[0].sender.user:
            continue
        if pieces and not piece.follows:
            return Burst(tuple(rows), _joined(pieces), unhandled[0].at, pause=0)
        rows.append(row.n)
        pieces.append(piece)
    # A late piece waits only if more pieces are expected. Otherwise its turn might end without it.
    last = pieces[-1]
    waits = not pieces[0].follows or last.joint is not None or last.has_forward_next
    return Burst(tuple(rows), _joined(pieces), unhandled[0].at, pause_after(last) if waits else 0)


def _joined(pieces: Sequence[StoredMessage]) -> StoredMessage:
    text = "".join(piece.text + ("\n" if piece.joint is None else piece.joint) for piece in pieces if piece.text)
    return replace(
        pieces[0],
        text=text.removesuffix("\n"),
        is_addressed=any(piece.is_addressed for piece in pieces),
        attachments=tuple(file for piece in pieces for file in piece.attachments),
        forwards=tuple(forward for piece in pieces for forward in piece.forwards),
        replied_to=next((piece.replied_to for piece in pieces if piece.replied_to), None),
    )
