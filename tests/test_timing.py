"""When a schedule is due, above all where the clocks change."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from gateway.clock import DAY, MINUTE, SECOND
from gateway.model.timing import Timing, checked_cron, zone_named

HOUR = 60 * MINUTE
# The days on which their clocks change. Lord Howe's move by half an hour, Troll's by two hours,
# and those of Santiago and Havana at midnight.
CHANGES = {
    "Europe/Berlin": ("2027-03-28", "2027-10-31"),
    "America/New_York": ("2027-03-14", "2027-11-07"),
    "America/St_Johns": ("2027-03-14", "2027-11-07"),
    "America/Havana": ("2027-03-14", "2027-11-07"),
    "America/Santiago": ("2027-04-04", "2027-09-05"),
    "Australia/Lord_Howe": ("2027-04-04", "2027-10-03"),
    "Pacific/Chatham": ("2027-04-04", "2027-09-26"),
    "Antarctica/Troll": ("2027-03-28", "2027-10-31"),
}
EACH_CHANGE = [(zone, day) for zone, days in CHANGES.items() for day in days]


def at(text):
    return int(datetime.fromisoformat(text).timestamp()) * SECOND


def on_the_wall(instant, zone):
    return datetime.fromtimestamp(instant // SECOND, ZoneInfo(zone))


def shown(cron, zone, after, count):
    times = Timing.repeating(cron, zone).next_times(at(after), count)
    return [f"{on_the_wall(each, zone):%d %H:%M%z}" for each in times]


def by_watching_the_clock(minutes, hours, zone, start, end):
    """The runs that someone would start who looks at the wall every quarter of an hour."""
    runs, seen = set(), set()
    step = timedelta(minutes=15)
    before = on_the_wall(start, zone).replace(tzinfo=None)
    for instant in range(start + 15 * MINUTE, end, 15 * MINUTE):
        reading = on_the_wall(instant, zone).replace(tzinfo=None)
        jumped_over = [before + step * n for n in range(1, (reading - before) // step)]
        for delay, each in [(0, reading), *enumerate(jumped_over)]:
            if each.minute in minutes and each.hour in hours:
                if each not in seen or len(hours) == 24:
                    runs.add(instant + delay * 15 * MINUTE)
                seen.add(each)
        before = reading
    return sorted(runs)


@pytest.mark.parametrize(("zone", "day"), EACH_CHANGE)
def test_a_change_of_the_clocks_neither_skips_nor_doubles_a_run(zone, day):
    choose = random.Random(f"{zone} {day}")
    start = at(f"{day}T00:00Z") - DAY
    end = start + 3 * DAY
    assert on_the_wall(start, zone).utcoffset() != on_the_wall(end, zone).utcoffset()
    for _ in range(6):
        minutes = choose.sample([0, 15, 30, 45], choose.randint(1, 3))
        near_the_change = choose.sample([23, 0, 1, 2, 3, 4], choose.randint(1, 3))
        hours = choose.choice([range(24), range(0, 24, 2), near_the_change, near_the_change])
        cron = f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *"
        timing = Timing.repeating(cron, zone)
        expected = by_watching_the_clock(minutes, hours, zone, start, end)

        assert timing.next_times(start, len(expected)) == expected, cron
        for _ in range(4):  # as after a restart at any moment
            moment = choose.randrange(expected[0], expected[-1])
            assert timing.next_after(moment) == min(t for t in expected if t > moment), cron
            latest = max(t for t in expected if t <= moment)
            assert timing.latest_time(expected[0], moment) == latest, cron


def test_a_time_that_the_clocks_jump_over_is_an_hour_late():
    assert shown("30 2 * * *", "Europe/Berlin", "2027-03-27T12:00Z", 2) == [
        "28 03:30+0200",
        "29 02:30+0200",
    ]


def test_a_time_that_comes_twice_counts_once_unless_the_line_is_hourly():
    eve = "2027-10-30T23:45Z"
    assert shown("30 2 * * *", "Europe/Berlin", eve, 2) == ["31 02:30+0200", "01 02:30+0100"]
    assert shown("30 * * * *", "Europe/Berlin", eve, 2) == ["31 02:30+0200", "31 02:30+0100"]


def test_cronsim_is_given_no_zone_since_it_would_skip_and_double():
    def by_cronsim(cron, after, count):
        start = datetime.fromisoformat(after).astimezone(ZoneInfo("Europe/Berlin"))
        return [f"{each:%d %H:%M%z}" for each in islice(CronSim(cron, start), count)]

    assert by_cronsim("0 */2 * * *", "2027-03-27T23:30Z", 1) == ["28 04:00+0200"]
    assert shown("0 */2 * * *", "Europe/Berlin", "2027-03-27T23:30Z", 1) == ["28 03:00+0200"]
    # Asked in the repeated hour, it gives a time that has passed.
    assert by_cronsim("30 2 * * *", "2027-10-31T01:10Z", 1) == ["31 02:30+0200"]
    assert shown("30 2 * * *", "Europe/Berlin", "2027-10-31T01:10Z", 1) == ["01 02:30+0100"]


def test_the_latest_time_is_found_at_once_after_years():
    timing = Timing.repeating("* * * * *", "Europe/Berlin")
    latest = timing.latest_time(at("1990-01-01T00:00Z"), at("2030-01-01T10:20:30Z"))
    assert latest == at("2030-01-01T10:20Z")


@pytest.mark.parametrize(
    ("cron", "complaint"),
    [
        ("0 0 8 * * *", "has 6.*none for seconds"),
        ("every day", "five fields"),
        ("", "has 0"),
        ("0 25 * * *", "The hour in"),
        ("*/0 * * * *", "The minute in"),
        ("0 0 30 2 *", "The day of month in"),
        ("0 0 */20 2 1#5", "never due"),
        ("@reboot", "@hourly, @daily"),
        ("1," * 200 + "1 * * * *", "at most 200"),
    ],
)
def test_a_bad_cron_line_is_explained(cron, complaint):
    with pytest.raises(ValueError, match=complaint):
        checked_cron(cron)


def test_any_line_is_refused_or_can_be_used():
    choose = random.Random(1)
    terms = ["*", "*", "*", "1", "0", "7", "31", "*/7", "1-5", "5/2", "L", "LW", "5L", "1#2", "?"]
    terms += ["mon", "FEB", "1,15", "L/2", "1#2/2", "5L/2", "1-", "²", "1,L"]
    now, used = at("2030-01-15T12:00Z"), 0
    for _ in range(1500):
        try:
            timing = Timing.repeating(" ".join(choose.choices(terms, k=5)), "Asia/Kolkata")
        except ValueError:
            continue
        used += 1
        assert timing.next_after(now) > now
        assert timing.in_words().endswith("(Asia/Kolkata)")
    assert used > 20


def test_people_are_told_of_it_in_words():
    timing = Timing.repeating(" 0  8 * * mon-fri", "europe/berlin")
    assert timing.in_words() == "At 08:00 on Monday through Friday (Europe/Berlin)"
    assert Timing.repeating("@Daily", "utc") == Timing(cron="0 0 * * *", zone="UTC")
    assert Timing.repeating("0,58 0,23 * * *", "UTC").shortest_interval() == timedelta(minutes=2)


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("Europe/Berln", "Did you mean Europe/Berlin"),
        ("new york", "Did you mean America/New_York"),
        ("rome", "Did you mean Europe/Rome"),
        *((name, "nearest large city") for name in ("PST", "CEST", "aest", "WEST", "UTC+2")),
        ("Europe", "not a time zone"),
        ("../../etc/passwd", "not a time zone"),
    ],
)
def test_a_bad_zone_is_explained(name, fix):
    with pytest.raises(ValueError, match=fix):
        zone_named(name)


def test_an_instant_is_due_once_and_is_shown_in_its_zone():
    now = at("2030-01-15T00:00Z")
    timing = Timing.once(datetime(2030, 1, 16, 3, 30, tzinfo=UTC), "Asia/Kolkata", now)
    assert timing.next_times(now, 3) == [now + DAY + 3 * HOUR + 30 * MINUTE]
    assert timing.in_words() == "Once, on Wednesday 16 January 2030, 09:00 (Asia/Kolkata)"
