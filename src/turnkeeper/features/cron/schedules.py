"""Parses schedules as people type them, and computes when they fire."""

import contextlib
import re
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from turnkeeper.core.errors import InvalidInputError
from turnkeeper.core.spelling import nearest
from turnkeeper.core.text import one_line

_FORMS_ADVICE = 'Write "30m" (once), "every 2h", "every weekday at 9am", "@daily", a cron line, or an ISO time.'
_ISO_ADVICE = 'Write a time as in "2027-03-01T09:00", with an offset or without.'
_COMPLETIONS = ("@{}", "{}m", "every day {}", "every {}", "{} at 9am", "{} *")  # of a schedule that lacks a part
_LONGEST = 100 * 365 * 86_400
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_SHORTHANDS |= {"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *"}
_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAYS = {"day": "0-6", "daily": "0-6", "weekday": "1-5", "weekend": "0,6"}
_DAYS |= {name: str(number) for number, day in enumerate(_WEEK) for name in (day, day[:3])}
_WORDS = (*_UNITS, *_SHORTHANDS, *_DAYS, "every", "at", "in", "and", "am", "pm", "noon", "midnight")
_FIELDS = {"minute": "0-59", "hour": "0-23", "day-of-month": "1-31, in a month that has it", "month": "1-12 or JAN-DEC"}
_FIELDS["day-of-week"] = "0-7 or SUN-SAT"
_TO_SUNDAY = r"\b(mon|tue|wed|thu|fri|sat|[1-6])-(?:sun|0)\b(?=\S*$)"  # cronsim reads FRI-SUN as a backward range
_SPAN = r"(\d{1,9}(?:\.\d{1,3})?) ?([a-z]+) ?"
_CLOCK = r"(?:every )?(?P<days>[a-z, ]+?) (?:at )?(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d))? ?(?P<half>[ap]m)?"


class Once(NamedTuple):
    at: float


class Delay(NamedTuple):
    seconds: float


class Interval(NamedTuple):
    seconds: float


class Cron(NamedTuple):
    line: str
    zone: ZoneInfo


Schedule = Once | Delay | Interval | Cron


def parse(text: str, zone: ZoneInfo) -> Schedule:
    """Parse a schedule, or raise InvalidInputError that suggests the nearest valid form."""
    plain = " ".join(text.lower().split())[:200]
    try:
        return _parse(plain, zone)
    except _ParseError as error:
        advice = str(error) or _FORMS_ADVICE
    raise InvalidInputError(f'"{one_line(text, 80)}" is not a schedule. {_suggestion(plain, zone) or advice}')


def _suggestion(text: str, zone: ZoneInfo) -> str | None:
    if re.search("today|tonight|tomorrow", text):
        return _ISO_ADVICE
    respelled = re.sub(r"@?[a-z]+", lambda word: nearest(word[0], _WORDS, 0.7) or word[0], text)
    for guess in (respelled, *(form.format(text) for form in _COMPLETIONS)):
        with contextlib.suppress(_ParseError):
            _parse(guess, zone)
            return f'Did you mean "{guess}"?'
    return None


def first_firing(schedule: Schedule, now: float) -> float | None:
    match schedule:
        case Once(at):
            return at if at > now else None
        case Delay(seconds) | Interval(seconds):
            return now + seconds
        case Cron(line, zone):
            # When the clocks go back and an hour repeats, cronsim may begin with an instant that has passed.
            firings = (local.timestamp() for local in CronSim(line, datetime.fromtimestamp(now, zone)))
            return next((at for at in firings if at > now), None)


def next_firing(schedule: Schedule, last: float, now: float) -> float | None:
    """Return the firing after `last`, skipping any that were missed before `now`. An interval keeps its phase."""
    if isinstance(schedule, Interval):
        return last + schedule.seconds * (max(now - last, 0) // schedule.seconds + 1)
    return first_firing(schedule, max(last, now)) if isinstance(schedule, Cron) else None


def firings_between(schedule: Schedule, last: float, end: float, most: int) -> int:
    """Count the firings after `last` and no later than `end`, up to `most`."""
    match schedule:
        case Interval(seconds):
            return min(int((end - last) // seconds), most)
        case Cron(line, zone):
            firings = (local.timestamp() for local in CronSim(line, datetime.fromtimestamp(last, zone)))
            return sum(at > last for at in islice(takewhile(lambda at: at <= end, firings), most))
        case Once() | Delay():
            return 0


class _ParseError(Exception):
    """The text is not a schedule. The message says how to correct it, or is empty."""


def _parse(text: str, zone: ZoneInfo) -> Schedule:
    text = _SHORTHANDS.get(text, text).replace("noon", "12pm").replace(" midnight", " 12am")
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return _once(text, zone)
    if text.removeprefix("every ") in _UNITS and text.startswith("every "):
        return Interval(_UNITS[text.removeprefix("every ")])
    if spans := re.fullmatch(rf"(?P<lead>every |in )?(?P<spans>(?:{_SPAN}){{1,5}})", text):
        seconds = _seconds(spans["spans"])
        return Interval(seconds) if spans["lead"] == "every " else Delay(seconds)
    clock = re.fullmatch(_CLOCK, text)
    return _cron(_as_cron_line(clock) if clock else text, zone)


def _once(text: str, zone: ZoneInfo) -> Once:
    try:
        at = datetime.fromisoformat(text.upper())
        at = at if at.tzinfo else at.replace(tzinfo=zone)
        while at.timestamp() > at.replace(fold=1).timestamp():  # daylight saving skips this time: use the gap's end
            at = at.replace(second=0, microsecond=0) + timedelta(minutes=1)
        return Once(min(at.timestamp(), 253_402_214_400))
    except (ValueError, OverflowError):
        raise _ParseError(_ISO_ADVICE) from None


def _seconds(spans: str) -> float:
    parts = re.findall(_SPAN, spans)
    if any(unit not in _UNITS for _, unit in parts):
        raise _ParseError
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not 1 <= seconds <= _LONGEST:
        raise _ParseError('A span is from 1 second to 100 years, as in "every 30s".')
    return seconds


def _as_cron_line(clock: re.Match[str]) -> str:
    words = [word for word in re.split(r"[, ]+", clock["days"]) if word not in ("and", "")]
    days = [_DAYS.get(word) or _DAYS.get(word.removesuffix("s"), "") for word in words]
    if not days or not all(days):
        raise _ParseError
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            half = "pm" if hour else "am"
            raise _ParseError(f'With am or pm the hour is 1-12. Write "{hour % 12 or 12}{half}", or "{hour}:00".')
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    return f"{int(clock['minute'] or 0)} {hour} * * {','.join(days)}"


def _cron(line: str, zone: ZoneInfo) -> Cron:
    if len(line.split()) != 5 or not line.isascii() or line[0].isalpha():
        is_cron_like = re.match(r"[\d*].* .* ", line)
        raise _ParseError('A cron line has five fields, as in "0 9 * * MON".' if is_cron_like else "")
    line = re.sub(_TO_SUNDAY, r"\1-7", line)
    try:
        next(CronSim(line, datetime(2028, 1, 1)))
    except (CronSimError, ValueError) as error:
        field = str(error).removeprefix("Bad ")
        advice = f'Its {field} must be {_FIELDS[field]}, as in "0 9 * * MON".' if field in _FIELDS else ""
        raise _ParseError(advice) from None
    except StopIteration:
        raise _ParseError("It would never fire.") from None
    return Cron(line, zone)
