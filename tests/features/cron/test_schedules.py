import contextlib
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from turnkeeper import TurnkeeperError
from turnkeeper.features.cron.schedules import first_firing, next_firing, parse, settled

OSLO = ZoneInfo("Europe/Oslo")
THURSDAY_NOON = datetime(2026, 1, 1, 12, tzinfo=OSLO).timestamp()


def firings(text, zone=OSLO, start=THURSDAY_NOON):
    schedule = parse(settled(text, zone, start), zone)
    at = first_firing(schedule, start)
    while at is not None:
        yield datetime.fromtimestamp(at, zone)
        at = next_firing(schedule, at, at)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("30m", ["Thu 12:30"]),
        ("in 1h 30m", ["Thu 13:30"]),
        ("1d", ["Fri 12:00"]),
        ("2026-01-02T08:15", ["Fri 08:15"]),
        ("2026-01-02 08:15:00Z", ["Fri 09:15"]),
        ("2026-03-29T02:30", ["Sun 03:00"]),
        ("every 30m", ["Thu 12:30", "Thu 13:00"]),
        (" Every  2 Hours ", ["Thu 14:00", "Thu 16:00"]),
        ("every hour", ["Thu 13:00", "Thu 14:00"]),
        ("every 30s", ["Thu 12:00", "Thu 12:01"]),
        ("0 9 * * MON", ["Mon 09:00", "Mon 09:00"]),
        ("0 9 * * SAT-SUN", ["Sat 09:00", "Sun 09:00"]),
        ("*/20 9-17 * * mon-fri", ["Thu 12:20", "Thu 12:40"]),
        ("@daily", ["Fri 00:00", "Sat 00:00"]),
        ("every day at 9am", ["Fri 09:00", "Sat 09:00"]),
        ("every day at 12am", ["Fri 00:00", "Sat 00:00"]),
        ("daily at noon", ["Fri 12:00", "Sat 12:00"]),
        ("every weekday at 9", ["Fri 09:00", "Mon 09:00"]),
        ("every tuesday and sat at 5:30 pm", ["Sat 17:30", "Tue 17:30"]),
    ],
)
def test_each_spelling_fires_when_it_says(text, expected):
    assert [f"{at:%a %H:%M}" for at, _ in zip(firings(text), range(2), strict=False)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "tomorrow at 7am": "01-02 07:00",
        "Tomorrow, 7:30 A.M.": "01-02 07:30",
        "noon tomorrow": "01-02 12:00",
        "half past 7 tomorrow evening": "01-02 19:30",
        "the day after tomorrow at 6pm": "01-03 18:00",
        "next Monday at 9": "01-05 09:00",
        "next thursday at 1pm": "01-08 13:00",
        "thursday at 1pm": "01-01 13:00",
        "thursday at 9": "01-08 09:00",
        "friday 17:30": "01-02 17:30",
        "friday next week at 9": "01-09 09:00",
        "tonight at 8": "01-01 20:00",
        "tonight at 1": "01-02 01:00",
        "at midnight": "01-02 00:00",
        "at 7pm": "01-01 19:00",
        "7am": "01-02 07:00",
        "3 January at 8am": "01-03 08:00",
        "Sat, Jan 3rd, 2026 at 8pm": "01-03 20:00",
        "on the 15th at 9am": "01-15 09:00",
        "2026-03-01 at 9am": "03-01 09:00",
        "29 march at 2:30am": "03-29 03:00",
        "in 100 days at 9am": "04-11 09:00",
        "in twenty-five minutes": "01-01 12:25",
        "in an hour and a half": "01-01 13:30",
        "20 minutes from now": "01-01 12:20",
        "tonight at 5": "01-01 17:00",
        "later today at 6:30": "01-01 18:30",
        "tmrw @ 7am sharp": "01-02 07:00",
        "tomorrow at 7am (Europe/Oslo)": "01-02 07:00",
        "once at 2026-03-01 09:00": "03-01 09:00",
        "2026/03/01 09:00": "03-01 09:00",
        "on the 1st at 9am": "02-01 09:00",
        "in about 10 minutes": "01-01 12:10",
        "in twenty four hours": "01-02 12:00",
        "in 2 months": "03-01 12:00",
        "every hour at :15": "01-01 12:15, 01-01 13:15",
        "mon/wed at 9am local time": "01-05 09:00, 01-07 09:00",
        "once a day at 9am": "01-02 09:00, 01-03 09:00",
        "every day and weekends at 9": "01-02 09:00, 01-03 09:00",
        "every day from monday to friday at 9": "01-02 09:00, 01-05 09:00",
        "every 15th at 8am": "01-15 08:00, 02-15 08:00",
        "every Monday and Thursday at 18:00": "01-01 18:00, 01-05 18:00",
        "mondays at 9": "01-05 09:00, 01-12 09:00",
        "9am daily, mon-fri": "01-02 09:00, 01-05 09:00",
        "daily, mon at 9": "01-05 09:00, 01-12 09:00",
        "day 15 of every month": "01-15 09:00, 02-15 09:00",
        "every week day at 9": "01-02 09:00, 01-05 09:00",
        "every evening at 8": "01-01 20:00, 01-02 20:00",
        "each day at 9am and 5pm": "01-01 17:00, 01-02 09:00",
        "every half hour": "01-01 12:30, 01-01 13:00",
        "first of every month": "02-01 09:00, 03-01 09:00",
        "last day of every month at 6pm": "01-31 18:00, 02-28 18:00",
        "second tuesday of each month at 10": "01-13 10:00, 02-10 10:00",
        "every year on 3 March at 8": "03-03 08:00, 03-03 08:00",
    }.items(),
)
def test_words_fire_once_or_repeat_as_they_say(text, expected):
    assert ", ".join(f"{at:%m-%d %H:%M}" for at, _ in zip(firings(text), range(2), strict=False)) == expected


@pytest.mark.parametrize(
    ("now", "text", "expected"),
    [
        ("2026-03-28T23:30+01:00", "tomorrow at 7am", "2026-03-29T07:00+02:00"),
        ("2026-10-24T07:00+02:00", "tomorrow at 7am", "2026-10-25T07:00+01:00"),
        ("2026-10-25T01:00+02:00", "at 2:30am", "2026-10-25T02:30+02:00"),
        ("2026-10-25T02:10+01:00", "at 2:30am", "2026-10-25T02:30+01:00"),
        ("2026-01-02T00:30+01:00", "tonight at 1", "2026-01-02T01:00+01:00"),
        ("2026-12-31T23:30+01:00", "3 January at 8am", "2027-01-03T08:00+01:00"),
        ("2026-12-31T23:30+01:00", "on the 2nd at 8am", "2027-01-02T08:00+01:00"),
        ("2026-01-31T12:00+01:00", "on the 30th at 8am", "2026-03-30T08:00+02:00"),
        ("2026-01-31T12:00+01:00", "in a month at 8am", "2026-02-28T08:00+01:00"),
    ],
)
def test_words_follow_the_local_calendar_and_clock(now, text, expected):
    (at,) = firings(text, start=datetime.fromisoformat(now).timestamp())
    assert at.isoformat(timespec="minutes") == expected


def test_any_mix_of_the_words_is_a_schedule_or_one_refusal():
    words = "every next this at on the of and to in a 0 1 5 12 31 99 2nd 7am 12pm 9:30 5.05 noon midnight half past "
    words += "today tomorrow tonight night mornings day week month year last mon fridays feb may 2026 9999 * - , hours"
    choose, accepted = random.Random(1), 0
    for _ in range(400):
        text = " ".join(choose.choices(words.split(), k=choose.randint(1, 4)))
        with contextlib.suppress(TurnkeeperError):
            stored = settled(text, OSLO, THURSDAY_NOON)
            assert settled(stored, OSLO, THURSDAY_NOON + 1e7) == stored
            accepted += 1
    assert accepted > 10


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("evry 30m", '"every 30m"'),
        ("every 30", '"every 30m"'),
        ("daily", '"@daily"'),
        ("@dialy", '"@daily"'),
        ("every mondy at 9", '"every monday at 9"'),
        ("every monday", '"every monday at 9am"'),
        ("0 9 * *", '"0 9 * * *"'),
        ("61 * * * *", "minute must be 0-59"),
        ("0 0 30 2 *", "day-of-month"),
        ("tommorow at 7am", '"tomorrow at 7am"'),
        ("tomorrow", '"tomorrow at 9am"'),
        ("3/4 at 9am", "two ways"),
        ("12.10", "two ways"),
        ("tomorrow at 3", '"3am" or "3pm"'),
        ("at 8", '"8am" or "8pm"'),
        ("every day at 7 and 9pm", '"7am" or "7pm"'),
        ("every day at 7 15", '"7:15"'),
        ("next friday at 9", '"tomorrow" or "9 January"'),
        ("friday at midnight", "start of that day or its end"),
        ("monday 3 january at 8am", "is a Saturday"),
        ("31 february at 9", "no day 2026-02-31"),
        ("tomorrow morning at 7pm", "not in the morning"),
        ("tomorrow at 9am and 5pm", "one time"),
        ("tomorrow at 7am EST", "time zone is given separately"),
        ("every other monday at 9", "named days"),
        ("every day at 9 until friday", "Write"),
        ("every day except sunday at 9", "Write"),
        ("every friday night at 1", "next day"),
        ("every day at 9:15 and 17:30", "same minutes"),
        ("31st of every month", "last day"),
        ("every day from monday at 9am", "Write"),
        ("every 30 minutes on weekdays", '"*/30 9-16 * * MON-FRI"'),
        ("at 12", '"12am" or "12pm"'),
        ("tomorrow at 19:30 pm", '"7:30pm", or "19:30"'),
        pytest.param("every day at 9 " + "and " * 10_000 + "17", "Write", id="too long"),
        ("5", '"5m"'),
        ("every day at 0am", '"12am"'),
        ("every 0m", "from 1 second"),
        ("every day at 15pm", '"3pm"'),
        ("2026-13-01T00:00", "2027-03-01T09:00"),
        ("", "every weekday at 9am"),
    ],
)
def test_a_wrong_schedule_is_told_the_nearest_valid_form(text, advice):
    with pytest.raises(TurnkeeperError) as raised:
        settled(text, OSLO, THURSDAY_NOON)
    assert advice in str(raised.value)


@pytest.mark.parametrize("name", ["America/New_York", "Europe/Oslo", "Australia/Lord_Howe", "America/Santiago"])
@pytest.mark.parametrize("clock", ["0 0", "30 1", "15 2", "30 23"])
def test_a_fixed_time_fires_once_on_each_day_of_a_year(name, clock):
    zone = ZoneInfo(name)
    start = datetime(2026, 1, 1, tzinfo=zone)
    minute, hour = map(int, clock.split())
    for day, at in zip(range(365), firings(f"{clock} * * *", zone, start.timestamp() - 1), strict=False):
        wanted = (start + timedelta(days=day)).replace(hour=hour, minute=minute)  # the first time, if it repeats
        if wanted.astimezone(UTC).astimezone(zone).replace(tzinfo=None) == wanted.replace(tzinfo=None):
            assert at.timestamp() == wanted.timestamp()
        else:
            assert at.utcoffset() != datetime.fromtimestamp(at.timestamp() - 1, zone).utcoffset()  # the gap's end


def test_from_inside_the_repeated_hour_it_does_not_fire_again():
    second_time = datetime(2026, 10, 25, 2, 10, tzinfo=OSLO, fold=1).timestamp()
    assert next(firings("30 2 * * *", start=second_time)).day == 26


@pytest.mark.parametrize("text", ["daily, mon at 9", "every weekend, day 9am", "Sats day, 09.00", "dailys at 9"])
def test_the_days_of_a_stored_list_add_up(text):
    assert parse(text, OSLO) == parse("every day at 9am", OSLO)


@pytest.mark.parametrize("text", ["weekdays at 9 each day", "weekdays 9am daily"])
def test_stored_words_that_are_more_than_a_list_and_a_time_keep_their_days(text):
    assert parse(text, OSLO) == parse("every weekday at 9am", OSLO)
