"""Attachments are saved before the model hears of them, and old images leave a history before any text does."""

from collections.abc import Sequence
from itertools import accumulate

from turnkeeper.core import windows
from turnkeeper.core.actions import Action, Append, DecisionContext, SaveFiles
from turnkeeper.core.entries import ImagesDropped
from turnkeeper.core.files import MOST_IMAGES, Image
from turnkeeper.core.state import State

_MOST_BYTES = 10_000_000  # of one request's images. Providers refuse a body of 20 MB or more
_KEPT_IN_A_FULL_WINDOW = 2


def save(turn: State, context: DecisionContext) -> Action | None:
    return SaveFiles() if context.transcript.unsaved_files else None


def drop_images(turn: State, context: DecisionContext) -> Action | None:
    """Many go at once, since each change to a history costs its prompt cache."""
    transcript, policy = context.transcript, context.policy
    if not (images := transcript.images) or turn.compaction:
        return None
    fitting = _newest_within(images, 1)
    is_local = not policy.endpoint(turn.endpoint).is_remote_agent
    if is_local and (turn.overflowed or windows.is_nearly_full(policy, turn.endpoint, transcript)):
        wanted = _KEPT_IN_A_FULL_WINDOW
    else:
        wanted = _newest_within(images, 0.5) if fitting < len(images) else fitting
    kept = min(max(wanted, transcript.unread_images), fitting) or 1
    return Append(ImagesDropped(context.now, kept)) if kept < len(images) else None


def _newest_within(images: Sequence[Image | str], share: float) -> int:
    newest = reversed(images[-int(MOST_IMAGES * share) :])
    totals = accumulate(len(image) if isinstance(image, str) else image.bytes for image in newest)
    return sum(total <= _MOST_BYTES * share for total in totals)
