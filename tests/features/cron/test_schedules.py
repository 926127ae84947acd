from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from turnkeeper import TurnkeeperError
from turnkeeper.features.cron.schedules import first_firing, next_firing, parse

OSLO = ZoneInfo("Europe/Oslo")
THURSDAY_NOON = datetime(2026, 1, 1, 12, tzinfo=OSLO).timestamp()


def firings(text, zone=OSLO, start=THURSDAY_NOON):
    schedule = parse(text, zone)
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
        ("today at 5pm", "2027-03-01T09:00"),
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
        parse(text, OSLO)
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
