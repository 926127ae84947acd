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
from turnkeeper.features.cron import phrases
from turnkeeper.features.cron.phrases import PhraseError

_FORMS_ADVICE = 'Write "in 30m", "tomorrow at 7am", "every 2h", "every weekday at 9am", a cron line, or an ISO time.'
_ZONE_ADVICE = "A time zone is given separately, as the job's timezone."
_HOURS_ADVICE = 'To limit an interval to some hours or days, write a cron line, as in "*/30 9-16 * * MON-FRI".'
_ZONE = r"\b(?:utc|gmt|(?:[ecmp][sd]?|ces?|ees?|aes|[bij]s)t|(?:africa|america|asia|australia|europe|pacific)/\w+)\b"
_FILLERS = r"^once,? (?=at |on |in |to)|\b(?:about|around|exactly|later(?= to| this)) | (?:sharp|local time)\b"
_ISO_ADVICE = 'Write a time as in "2027-03-01T09:00", with an offset or without.'
_COMPLETIONS = ("@{}", "{}m", "every {}", "{} *")  # of a schedule that lacks a part
_LONGEST = 100 * 365 * 86_400
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0"}
_SHORTHANDS |= {"@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "hourly": "0 * * * *"}
_WORDS = (*_UNITS, *_SHORTHANDS, *phrases.WEEK, *phrases.MONTHS, "daily", "weekday", "weekend", "month", "today")
_WORDS += ("tonight", "tomorrow", "next", "every", "at", "in", "on", "of", "the", "and", "am", "pm", "noon", "midnight")
_WORDS += ("yesterday", "last", "first", "other", "until", "except", "biweekly", "morning", "evening", "night")
_IN_NUMBERS = {  # the spans that people write without digits
    r"\b(?:an?|1) hour and a half": "90m",
    r"\b(\d+) and a half": r"\1.5",
    r"\bhalf(?: an)? hour": "30m",
    r"\b(?:a )?quarter(?: of an)? hour": "15m",
    r"\b([2-5])0 (?:to )?([1-9]) (?=min|sec|hour|day)": r"\1\2",
    r"\ban?\b": "1",
    r"^every other": "every 2",
    r"^after |^(?:now )?\+ ?": "in ",
    r" and\b| from now$| later$": "",
}
_FIELDS = {"minute": "0-59", "hour": "0-23", "day-of-month": "1-31, in a month that has it", "month": "1-12 or JAN-DEC"}
_FIELDS["day-of-week"] = "0-7 or SUN-SAT"
_TO_SUNDAY = r"\b(mon|tue|wed|thu|fri|sat|[1-6])-(?:sun|0)\b(?=\S*$)"  # cronsim reads FRI-SUN as a backward range
_SPAN = r"(\d{1,9}(?:\.\d{1,3})?) ?([a-z]+) ?"
_HOURLY = r"(?:every hour|hourly),? (?:on the hour|at (?::|minute )(\d\d?)|at (\d\d?)(?: minutes)? past(?: the hour)?)"
_LONGEST_TEXT = 200
_DAY = rf"(?:day|daily|weekday|weekend|{'|'.join(f'{name}|{name[:3]}' for name in phrases.WEEK)})s?"
_ONE_TIME = r"(?:at )?(?:\d\d?(?:[:.]\d\d)? ?(?:[ap]m)?|noon|midnight)"
_LIST_WITH_EVERY_DAY = rf"^(?:every )?(?=.*\b(?:day|daily)s?\b)(?:(?:{_DAY}|and)?[, ])+(?={_ONE_TIME}$)"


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


def settled(text: str, zone: ZoneInfo, now: float) -> str:
    """The schedule to store. Words for one moment become a local ISO time, which means the same on any later day.

    Raises InvalidInputError that suggests the nearest valid form.
    """
    plain = _plain(text)
    try:
        if len(plain) > _LONGEST_TEXT:
            raise PhraseError
        bare = _without_fillers(plain, zone)
        return _settled(bare, zone, now) or (text if bare == plain else bare)
    except PhraseError as error:
        raise _refusal(text, str(error) or _suggestion(plain[:_LONGEST_TEXT], zone, now)) from None


def parse(text: str, zone: ZoneInfo) -> Schedule:
    """Parse a stored schedule. Here "friday at 9" repeats, as it did when `settled` did not yet replace it."""
    try:
        return _parse(_as_stored(_plain(text)[:_LONGEST_TEXT]), zone)
    except PhraseError as error:
        raise _refusal(text, str(error)) from None


def _as_stored(text: str) -> str:
    """In a stored list the days add up, so "daily, mon at 9" is every day. In new words, the Monday narrows them."""
    return re.sub(_LIST_WITH_EVERY_DAY, "every day ", text)


def local_time(at: float, zone: ZoneInfo) -> str:
    """An instant as it is echoed to whoever set a schedule: "Fri 2027-01-01 07:00 Europe/Oslo"."""
    return f"{datetime.fromtimestamp(at, zone):%a %Y-%m-%d %H:%M:%S}".removesuffix(":00") + f" {zone.key}"


def _plain(text: str) -> str:
    return " ".join(text.lower().split())


def _without_fillers(text: str, zone: ZoneInfo) -> str:
    """Leave out the words that add nothing, of which the job's own time zone is one."""
    own = re.escape(zone.key.lower().removeprefix("etc/"))
    text = re.sub(rf",? (?:in )?\(?{own}(?: time)?\)?$", "", re.sub(_FILLERS, "", text))
    if re.search(_ZONE, text):
        raise PhraseError(_ZONE_ADVICE)
    return re.sub(r"^(?:at|on) (?=\d{4}-)", "", text)


def _refusal(text: str, advice: str | None) -> InvalidInputError:
    return InvalidInputError(f'"{one_line(text, 80)}" is not a schedule. {advice or _FORMS_ADVICE}')


def _settled(text: str, zone: ZoneInfo, now: float) -> str | None:
    """The text to store in place of a valid schedule, or None if it can be stored as it is."""
    if _parse_exact(text, zone):
        return None
    phrase = phrases.read(text)
    if local := phrases.moment(phrase, datetime.fromtimestamp(now, zone).replace(tzinfo=None)):
        at = _instant(local.replace(tzinfo=zone))
        if at <= now < (again := local.replace(tzinfo=zone, fold=1)).timestamp():  # The hour is being repeated.
            return again.isoformat(timespec="minutes")
        return local.isoformat(timespec="minutes")
    completed = text + phrases.DEFAULT_TIME if phrases.takes_the_default_time(phrase) else None
    schedule = _parse(completed or text, zone)
    if re.fullmatch("weekend|day", phrase.days) and not phrase.part:  # "on the weekend" may mean only the next one
        raise PhraseError
    if isinstance(schedule, Cron) and _as_stored(text) != text and _parse(_as_stored(text), zone) != schedule:
        return schedule.line
    return completed


def _suggestion(text: str, zone: ZoneInfo, now: float) -> str | None:
    respelled = re.sub(r"@?[a-z]+", lambda word: nearest(word[0], _WORDS, 0.7) or word[0], text)
    for guess in (respelled, *(form.format(text) for form in _COMPLETIONS)):
        with contextlib.suppress(PhraseError):
            _settled(guess, zone, now)
            return f'Did you mean "{guess}"?'
    return _HOURS_ADVICE if re.match(r"hourly |every \d* ?(?:m|min|minute|h|hour)s? ", text) else None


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


def _parse(text: str, zone: ZoneInfo) -> Schedule:
    if exact := _parse_exact(text, zone):
        return exact
    if line := phrases.cron_line(phrases.read(text)):
        return _cron(line, zone)
    raise PhraseError


def _parse_exact(text: str, zone: ZoneInfo) -> Schedule | None:
    """Parse an ISO time, a span or a cron line. Returns None for text that may be a phrase."""
    text = _SHORTHANDS.get(text, text)
    if f"@{text}" in _SHORTHANDS and text != "midnight":
        raise PhraseError(f'Did you mean "@{text}"? Or say when, as in "every monday at 9am".')
    if re.match(r"\d{4}-\d\d-\d\d(?! at | \d:| .*[ap]m$)", text):
        return _once(text, zone)
    if re.match(r"[\d*][\d*,/-]* [\d*][\d*,/-]* \S+ \S", text) and not re.search(r"\bat\b|[ap]m\b|:", text):
        return _cron(text, zone)
    if hourly := re.fullmatch(_HOURLY, text):
        return _cron(f"{int(hourly[1] or hourly[2] or 0)} * * * *", zone)
    words = phrases.spelled_out(text)
    for pattern, digits in _IN_NUMBERS.items():
        words = re.sub(pattern, digits, words)
    if words.removeprefix("every ") in _UNITS and words.startswith("every "):
        return Interval(_UNITS[words.removeprefix("every ")])
    spans = re.fullmatch(rf"(?P<lead>every |in )?(?P<spans>(?:{_SPAN}){{1,5}})", words)
    if spans and all(unit in _UNITS for _, unit in re.findall(_SPAN, spans["spans"])):
        seconds = _seconds(spans["spans"])
        return Interval(seconds) if spans["lead"] == "every " else Delay(seconds)
    return None


def _once(text: str, zone: ZoneInfo) -> Once:
    try:
        at = datetime.fromisoformat(text.upper())
        return Once(min(_instant(at if at.tzinfo else at.replace(tzinfo=zone)), 253_402_214_400))
    except (ValueError, OverflowError):
        raise PhraseError(_ISO_ADVICE) from None


def _instant(at: datetime) -> float:
    while at.timestamp() > at.replace(fold=1).timestamp():  # daylight saving skips this time: use the gap's end
        at = at.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return at.timestamp()


def _seconds(spans: str) -> float:
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_SPAN, spans))
    if not 1 <= seconds <= _LONGEST:
        raise PhraseError('A span is from 1 second to 100 years, as in "every 30s".')
    return seconds


def _cron(line: str, zone: ZoneInfo) -> Cron:
    if len(line.split()) != 5 or not line.isascii():
        is_short = len(line.split()) == 4
        raise PhraseError("" if is_short else 'A cron line has five fields, as in "0 9 * * MON".')
    line = re.sub(_TO_SUNDAY, r"\1-7", line)
    try:
        next(CronSim(line, datetime(2028, 1, 1)))
    except (CronSimError, ValueError) as error:
        field = str(error).removeprefix("Bad ")
        advice = f'Its {field} must be {_FIELDS[field]}, as in "0 9 * * MON".' if field in _FIELDS else ""
        raise PhraseError(advice) from None
    except StopIteration:
        raise PhraseError("It would never fire.") from None
    return Cron(line, zone)
