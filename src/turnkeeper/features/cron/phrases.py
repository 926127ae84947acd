"""Reads a day and a time in English words. Every word must be understood, since a wrong time is worse than a refusal.

General date parsers guess instead: dateparser reads "monday at 9" as September, and drops the 8 of "tonight at 8".
"""

import re
from calendar import monthrange
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september", "october"]
MONTHS += ["november", "december"]
_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SPELLINGS = {
    **{name[:3]: name for name in (*WEEK, *MONTHS)},
    **{f"{name[:3]}s": f"{name}s" for name in WEEK},
    **{word: str(number) for number, word in enumerate(_COUNTS, 1)},
    "fifteen": "15",
    "twenty": "20",
    "thirty": "30",
    "forty": "40",
    "fifty": "50",
    "sixty": "60",
    "ninety": "90",
    "first": "1st",
    "third": "3rd",
    "fourth": "4th",
    "tues": "tuesday",
    "thur": "thursday",
    "thurs": "thursday",
    "sept": "september",
    "tmrw": "tomorrow",
    "each": "every",
    "everyday": "every day",
    "midday": "noon",
    "coming": "this",
    "daily": "every day",
    "nightly": "every night",
    "weekly": "every week",
    "monthly": "every month",
    "yearly": "every year",
    "annually": "every year",
    "through": "to",
    "tonight": "today night",
}
_SETS = {"day": range(7), "weekday": range(1, 6), "workday": range(1, 6), "weekend": (0, 6)}
_WEEKDAY, _MONTH = "|".join(WEEK), "|".join(MONTHS)
_NTH = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"(?:(half past|quarter past|quarter to) )?(\d\d?|noon|midnight)(?:[:.](\d\d)(?::00)?)?(?: ?([ap]m)| o'?clock)?"
_IS_A_TIME = r"(?:at |(?=half |quarter |noon|midnight|\d\d?(?:[:.]\d\d| ?[ap]m| o'?clock)))"
_TIMES = rf"(?<!\S){_IS_A_TIME}{_TIME}(?: (?:and )?(?:at )?{_TIME}(?! (?:{_MONTH})))*(?!\S)"
_AHEAD = r"(\d{1,3}|a) (day|week|month|year)s?"
_PART = r"\b(?:in the |at )?(morning|afternoon|evening|night)(s?)\b"
_DATE = (
    rf"(?:(?P<weekday>{_WEEKDAY}) )?(?:(?P<before>{_MONTH}) )?(?P<day>{_NTH})(?(before)|(?: (?P<after>{_MONTH}))?)"
    r"(?: (?P<year>[12]\d{3}))?"
)
_HOURS = {"morning": range(12), "afternoon": range(12, 19), "evening": range(16, 24)}
_HOURS["night"] = range(17, 30)  # A night goes on into the next day.
_USUAL_TIMES = {"": "9am", "morning": "9am", "afternoon": "3pm", "evening": "6pm", "night": "9pm"}
_FIRST_WAKING_HOUR = 6  # Who writes "at 3" seldom means the night.
_IN_NUMBERS = 'A date in numbers can be read in two ways. Name the month, as in "3 April at 9am".'
DEFAULT_TIME = " at 9am"


class PhraseError(Exception):
    """The text is not a schedule. The message says how to correct it, or is empty."""


class _Clock(NamedTuple):
    minutes: int  # since the day's start; more than a day for the small hours of its night
    is_bare: bool  # nothing says whether it is before or after noon


class Phrase(NamedTuple):
    days: str  # the words that are left without the times
    clocks: tuple[_Clock, ...]
    part: str  # of the day, such as "evening"
    text: str


def spelled_out(text: str) -> str:
    """Give each word its one spelling. The text is in lower case."""
    text = re.sub(r"(?<![a-z])([ap])\.m\b\.?", r"\1m", text.replace("\u2019", "'")).replace(",", " ")
    text = re.sub(r"&|(?<=[a-z])/(?=[a-z])", " and ", text).replace(" @", " at ")
    text = re.sub(r"(?<=[a-z])\.(?= |$)|[.!]$", "", re.sub(r"(?<=[a-z]) ?[-\u2013] ?(?=[a-z])", " to ", text))
    return " ".join(re.sub("[a-z]+", lambda word: _SPELLINGS.get(word[0], word[0]), text).split())


def read(text: str) -> Phrase:
    words = re.sub(r"\b12 (noon|midnight)", r"\1", spelled_out(text))
    words = re.sub(r"\b(?:once (?:a|per|every)|every 1) (?=day|week|month|year)", "every ", words)
    words = re.sub(
        r"((?:day|weekend|tomorrow|morning|afternoon|evening|night)s?(?: and)?) (\d\d?)$", r"\1 at \2", words
    )
    part = ""
    if found := re.search(_PART, words):
        part, words = found[1], _without(words, found, "day" if found[2] else "")
    clocks: tuple[_Clock, ...] = ()
    if found := re.search(_TIMES, words):
        clocks, words = _clocks(found[0], part), _without(words, found)
    return Phrase(" ".join(word for word in words.split() if word not in ("on", "the", "of")), clocks, part, text)


def _without(text: str, found: re.Match[str], instead: str = "") -> str:
    before, after = text[: found.start()], text[found.end() :]
    if instead and re.search(r"(day|weekend) $", before):  # "monday mornings" are mondays
        return " ".join(f"{before.rstrip()}s {after}".split())
    return " ".join(f"{before} {instead} {after}".split())


def _clocks(words: str, part: str) -> tuple[_Clock, ...]:
    clocks = tuple(_clock(one, part) for one in re.finditer(_TIME, words))
    if re.search(r"\d \d\d$", words):
        raise PhraseError('Write one time as in "7:15", and several as in "7am and 3pm".')
    for clock in (one for one in clocks if one.is_bare and "pm" in words):  # In "7 and 9pm", both may be at night.
        raise _am_or_pm(clock)
    return clocks


def _clock(found: re.Match[str], part: str) -> _Clock:
    fraction, digits, minute, half = found.groups()
    hour = {"noon": 12, "midnight": 24}.get(digits) or int(digits)
    if half and not 1 <= hour <= 12:
        written = f"{hour % 12 or 12}:{minute or '00'}".removesuffix(":00")
        advice = f'Write "{written}{"pm" if hour else "am"}", or "{hour:02}:{minute or "00"}".'
        raise PhraseError(f"With am or pm the hour is 1-12. {advice}")
    if (hour > 23 and digits != "midnight") or int(minute or 0) > 59 or (fraction and minute):
        raise PhraseError('A time is from 00:00 to 23:59, as in "17:30" or "5:30pm".')
    is_bare = not half and digits.isdigit() and digits[0] != "0" and hour <= 12
    hour = hour % 12 + 12 * (half == "pm") if half else hour
    if part:
        readings = (hour % 12, hour % 12 + 12, hour % 12 + 24) if is_bare else (hour, hour + 24)
        if (hour := next((one for one in readings if one in _HOURS[part]), -1)) < 0:
            raise PhraseError(f'"{found[0]}" is not in the {part}. Leave one of them out.')
    offset = {"half past": 30, "quarter past": 15, "quarter to": -15}.get(fraction, 0)
    return _Clock(hour * 60 + int(minute or 0) + offset, is_bare and not part)


def _check_is_clear(clock: _Clock) -> None:
    if clock.is_bare and clock.minutes < _FIRST_WAKING_HOUR * 60:
        raise _am_or_pm(clock)


def _am_or_pm(clock: _Clock) -> PhraseError:
    hour, minute = divmod(clock.minutes, 60)
    written = f"{hour % 12 or 12}:{minute:02}".removesuffix(":00")
    return PhraseError(f'Say whether that is "{written}am" or "{written}pm".')


def _needs_a_time(phrase: Phrase) -> PhraseError:
    return PhraseError(f'Say the time too, as in "{phrase.text} at {_USUAL_TIMES[phrase.part]}".')


def moment(phrase: Phrase, now: datetime) -> datetime | None:
    """The one local time that the phrase names, or None if it names none. It has no zone, and may have passed."""
    if re.fullmatch(r"\d\d?\.\d\d", phrase.text):
        raise PhraseError(_IN_NUMBERS)
    if not (phrase.days or phrase.clocks) or (days := _dates(phrase, now.date())) is None:
        return None
    if not (phrase.clocks or phrase.part) and re.search(_AHEAD, phrase.days):
        return datetime.combine(days[0], time(now.hour, now.minute))
    if not phrase.clocks:
        raise _needs_a_time(phrase)
    if len(phrase.clocks) > 1:
        raise PhraseError('A job that runs once has one time. Add a job for each, or begin with "every".')
    clock = phrase.clocks[0]
    if clock.is_bare and phrase.days == "today" and clock.minutes <= min(now.hour * 60 + now.minute, 12 * 60 - 1):
        clock = _Clock(clock.minutes + 12 * 60, is_bare=False)  # That time of the morning is over.
    _check_is_clear(clock)
    if clock.minutes == 24 * 60 and not phrase.part and phrase.days not in ("", "today"):
        raise PhraseError('Midnight may be the start of that day or its end. Write "00:00" or "23:59".')
    if clock.minutes >= 24 * 60 and phrase.days in ("", "today") and now.hour < _FIRST_WAKING_HOUR:
        days = [days[0] - timedelta(days=1), *days]  # The night that began yesterday is not over.
    moments = [datetime.combine(day, time()) + timedelta(minutes=clock.minutes) for day in days]
    found = next((one for one in moments if one > now), moments[-1])
    if clock.is_bare and not phrase.days and found - timedelta(hours=12) > now:
        raise _am_or_pm(clock)
    return found


def _dates(phrase: Phrase, today: date) -> list[date] | None:
    """The days that may be meant, of which the first whose time is still to come is taken."""
    words = "today" if phrase.days == "this" and phrase.part else phrase.days
    named = {"": (0, 1), "today": (0,), "tomorrow": (1,), "day after tomorrow": (2,)}
    if words in named:
        return [today + timedelta(days=ahead) for ahead in named[words]]
    if found := re.fullmatch(rf"in {_AHEAD}|{_AHEAD} from (?:now|today)", words):
        number, unit = filter(None, found.groups())
        return [_later(today, int(number.replace("a", "1")), unit)]
    if found := re.fullmatch(rf"((?:this |next |next week )*)({_WEEKDAY})( next week)?", words):
        return _weekdays(found[2], f"{found[1]}{found[3] or ''}".strip(), today)
    if found := re.fullmatch(r"([12]\d{3})[-/](\d\d?)[-/](\d\d?)", words):
        return [_date(*map(int, found.groups()))]
    if (found := re.fullmatch(_DATE, words)) and (found["before"] or found["after"] or not found["day"].isdigit()):
        return _calendar_days(found, today)
    if re.search(r"(?<![\d*])\d\d?[/.]\d\d?\b", words) and "*" not in words:
        raise PhraseError(_IN_NUMBERS)
    return None


def _later(day: date, number: int, unit: str) -> date:
    """A month after 31 January is the last day of February."""
    if unit in ("day", "week"):
        return day + timedelta(days=number * (7 if unit == "week" else 1))
    year, month = divmod(day.year * 12 + day.month - 1 + number * (12 if unit == "year" else 1), 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def _weekdays(name: str, which: str, today: date) -> list[date]:
    wanted, week = (WEEK.index(name) - 1) % 7, timedelta(days=7)
    first = today + timedelta(days=(wanted - today.weekday()) % 7)
    if "week" in which:
        return [today + timedelta(days=wanted - today.weekday()) + week]
    if "next" in which and wanted == today.weekday() + 1:
        raise PhraseError(f'That may be "tomorrow" or "{(first + week).day} {first + week:%B}". Write one of those.')
    if "next" in which:
        return [first + week if first == today else first]
    return [first] if which else [first, first + week]


def _calendar_days(found: re.Match[str], today: date) -> list[date]:
    day, name = _number(found["day"]), found["before"] or found["after"]
    if name:
        month = MONTHS.index(name) + 1
        days = [_date(int(found["year"] or today.year + ((month, day) < (today.month, today.day))), month, day)]
    elif found["year"] or not 1 <= day <= 31:
        raise PhraseError('Name the month and a day in it, as in "3 April 2027 at 9am".')
    else:
        days = [one for ahead in range(63) if (one := today + timedelta(days=ahead)).day == day]
    if found["weekday"] not in (None, actual := WEEK[days[0].isoweekday() % 7]):
        raise PhraseError(f"{days[0]} is a {actual.capitalize()}. Correct the day or the date.")
    return days[:1] if found["weekday"] else days


def _date(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise PhraseError(f"There is no day {year}-{month:02}-{day:02}.") from None


def _number(nth: str) -> int:
    return int(nth.rstrip("stndrh"))


def takes_the_default_time(phrase: Phrase) -> bool:
    """Whether this is a day of every month or year, with no time."""
    return not (phrase.clocks or phrase.part) and _days_of_the_year(phrase.days) is not None


def cron_line(phrase: Phrase) -> str | None:
    """The cron line of a phrase that repeats, or None if it is no such phrase."""
    weekly = _days_of_the_week("day" if phrase.days == "every" and phrase.part else phrase.days)
    if (days := f"* * {weekly}" if weekly else _days_of_the_year(phrase.days)) is None:
        if phrase.clocks and re.match(r"every (other|\d+ (day|week|month))", phrase.days):
            raise PhraseError('A time of day goes with named days. Name them, or write an interval, as in "every 2d".')
        return None
    if not phrase.clocks:
        raise _needs_a_time(phrase)
    for clock in () if weekly and len(phrase.clocks) == 1 else phrase.clocks:  # Stored jobs say "every day at 5".
        _check_is_clear(clock)
    if phrase.part and weekly != "0,1,2,3,4,5,6" and any(one.minutes >= 24 * 60 for one in phrase.clocks):
        raise PhraseError('That time is on the next day. Name that day, as in "every saturday at 1am".')
    times = {divmod(one.minutes % (24 * 60), 60) for one in phrase.clocks}
    hours, minutes = (sorted(set(field)) for field in zip(*times, strict=True))
    if len(hours) * len(minutes) != len(times):
        raise PhraseError("The times of one job must have the same minutes. Add a job for each time.")
    return f"{','.join(map(str, minutes))} {','.join(map(str, hours))} {days}"


def _days_of_the_week(words: str) -> str | None:
    days = set[int]()
    words = re.sub(r"(business|week|work(ing)?) day", "weekday", words)
    words = re.sub(r"\bevery (?:week\b)?|\bfrom (?=\S+ to )", " ", words)
    if not re.search(r"\bday and\b|\band +day\b", words):  # "every day on weekdays" means only those.
        words = re.sub(r"\bday\b", "", words).strip() or words
    words = re.sub(r"\band\b", "", words)
    for first, last in re.findall(r"(\S+)(?: to (\S+))?", words):
        first = first.removesuffix("s")
        if first in _SETS and not last:
            days.update(_SETS[first])
        elif first in WEEK and (last := last.removesuffix("s") or first) in WEEK:
            start = WEEK.index(first)
            days.update((start + ahead) % 7 for ahead in range((WEEK.index(last) - start) % 7 + 1))
        else:
            return None
    return ",".join(map(str, sorted(days))) or None


def _days_of_the_year(words: str) -> str | None:
    """The last three fields of a cron line, for a day of every month or of every year."""
    words = re.sub(r"^every (\d\d?(?:st|nd|rd|th))$", r"every month \1", words)
    words = re.sub(r"\bsecond\b", "2nd", words)
    if monthly := re.fullmatch(r"every month (.+)|(?:every )?(.+) every month|every (\D+|\d+[a-z].*) month", words):
        return _days_of_the_month(next(filter(None, monthly.groups())))
    yearly = re.fullmatch(r"every (?:year )?(.+)|(.+) every year", words)
    found = yearly and re.fullmatch(_DATE, yearly[1] or yearly[2])
    if found and (name := found["before"] or found["after"]) and not (found["weekday"] or found["year"]):
        return f"{_number(found['day'])} {MONTHS.index(name) + 1} *"
    return None


def _days_of_the_month(words: str) -> str | None:
    if found := re.fullmatch(rf"([1-4](?:st|nd|rd|th)|last) ({_WEEKDAY})", words):
        return f"* * {WEEK.index(found[2])}{'L' if found[1] == 'last' else '#' + found[1][0]}"
    days = [word for word in words.split() if word not in ("and", "day")]
    if not days or not all(re.fullmatch(rf"{_NTH}|last", one) for one in days):
        return None
    if any(one != "last" and 28 < _number(one) <= 31 for one in days):
        raise PhraseError('Not every month has that day. Write "last day of every month", or a cron line.')
    return f"{','.join('L' if one == 'last' else str(_number(one)) for one in days)} * *"
