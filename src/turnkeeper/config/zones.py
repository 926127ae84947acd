"""IANA time zones."""

import contextlib
import functools
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from turnkeeper.core.budgets import Period, Span
from turnkeeper.core.entries import Zone
from turnkeeper.core.errors import ConfigError, InvalidInputError
from turnkeeper.core.spelling import nearest
from turnkeeper.core.text import one_line

_LAST_DAY = date(9999, 12, 29)  # leaves room for the day's end in any zone


@functools.lru_cache(maxsize=64)
def zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        known = {one.lower(): one for one in sorted(available_timezones())}
    wanted = name.strip().lower().replace(" ", "_")
    if wanted in known:
        return ZoneInfo(known[wanted])
    cities = {key.rpartition("/")[2]: one for key, one in known.items()}
    close = known.get(nearest(wanted, known, 0.8) or "")
    close = close or cities.get(nearest(wanted.rpartition("/")[2], cities, 0.8) or "")
    advice = f'Did you mean "{close}"?' if close else 'Write an IANA name, such as "Europe/Oslo" or "UTC".'
    raise InvalidInputError(f'There is no time zone "{one_line(name, 60)}". {advice}')


def local_zone(environment: Mapping[str, str]) -> str:
    """The zone that `TZ` names, or else the machine's, or else UTC. tzlocal alone would miss a `TZ` in `.env`."""
    import tzlocal

    try:
        name = environment.get("TZ", "").lstrip(":").rpartition("zoneinfo/")[2] or tzlocal.get_localzone_name()
        return zone(name or "UTC").key
    except InvalidInputError:
        return "UTC"
    except ZoneInfoNotFoundError as error:  # the machine's files name different zones
        raise ConfigError(one_line(error.args[0], 500)) from None


def period(since: str | None, until: str | None, name: str) -> tuple[float | None, float | None]:
    """The instants that two ISO dates or times stand for in a zone. A date as `until` includes its whole day."""
    start = _instant("since", since, zone(name), 0) if since else None
    end = _instant("until", until, zone(name), 1) if until else None
    if start is not None and end is not None and start > end:
        raise InvalidInputError("`since` is later than `until`. Swap them.")
    return start, end


def _instant(field: str, text: str, where: ZoneInfo, days_later: int) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        try:
            day = min(date.fromisoformat(text.strip()), _LAST_DAY)
            moment = datetime.combine(day + timedelta(days_later), time())
        except ValueError:
            moment = datetime.fromisoformat(text.strip())
        return moment.replace(tzinfo=moment.tzinfo or where).timestamp()
    forms = "2026-03-01, 2026-03-01T14:30 or 2026-03-01T14:30Z"
    raise InvalidInputError(f'`{field}` cannot be "{one_line(text, 60)}". Write a date or a time, as in {forms}.')


def as_of(name: str, now: float) -> Zone:
    offset = datetime.fromtimestamp(now, zone(name)).utcoffset() or timedelta()
    return Zone(name, int(offset.total_seconds()))


def date_at(name: str, instant: float) -> date:
    return datetime.fromtimestamp(instant, zone(name)).date()


def midnight(name: str, day: date) -> float:
    """The first instant of the day, also where the clocks skip midnight or strike it twice."""
    return datetime.combine(day, time(), zone(name)).timestamp()


def period_at(name: str, span: Span, instant: float) -> Period:
    """The calendar day or month that holds the instant."""
    first = date_at(name, instant)
    if span == "day":
        label, following = first.isoformat(), first + timedelta(days=1)
    else:
        first = first.replace(day=1)
        label, following = f"{first:%Y-%m}", (first + timedelta(days=31)).replace(day=1)
    return Period(label, midnight(name, first), midnight(name, following), following.isoformat())
