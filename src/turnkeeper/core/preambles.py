"""Text that precedes a user's message: when it was sent, and what the chat has received since the last turn."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from turnkeeper.core.entries import Delivered, Zone
from turnkeeper.core.messages import User
from turnkeeper.core.text import fenced, one_line

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")  # in any locale


def news(delivered: Sequence[Delivered], zone: Zone | None) -> str:
    return "\n".join(_delivered(one, zone) for one in delivered)


def introduced(message: User, at: float, zone: Zone | None, *context: str) -> User:
    parts = [*context, message.text, *(file.note for file in message.files)]
    sent = f"[Sent {_local_time(at, zone)}]" if zone else ""
    return User("\n".join(filter(None, parts)), message.images, sent)


def lateness(written_at: float, zone: Zone) -> str:
    return f'[This reached you late. It was written on {_local_time(written_at, zone)}: count any "today" from then.]'


def _local_time(at: float, zone: Zone) -> str:
    local = datetime.fromtimestamp(at, timezone(timedelta(seconds=zone.offset)))
    offset = f" ({local.tzname()})" if zone.offset else ""
    return f"{_DAYS[local.weekday()]} {local:%Y-%m-%d %H:%M} {zone.name}{offset}"


def _delivered(one: Delivered, zone: Zone | None) -> str:
    source = one_line(one.title) or "Another session of yours"
    when = f" on {_local_time(one.at, zone)}" if zone else ""
    heading = f"[{source} sent this to the chat{when}. The user has seen it.]"
    return "\n".join([heading, fenced(one.text), *(file.note for file in one.files)])
