from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.hub.tools.local_times import moment_of

BERLIN = ZoneInfo("Europe/Berlin")
SATURDAY = datetime(2030, 3, 30, 12, tzinfo=BERLIN)  # the clocks go forward that night


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("20m", "03-30 12:20"),
        ("in 1h 30m", "03-30 13:30"),
        ("24h", "03-31 13:00"),
        ("2 weeks", "04-13 13:00"),
        ("15:00", "03-30 15:00"),
        ("9:00", "03-31 09:00"),
        ("12:00", "03-31 12:00"),
        ("today 09:00", "03-30 09:00"),
        ("Tomorrow 09:00", "03-31 09:00"),
        ("tomorrow 02:30", "03-31 03:30"),
        ("fri 09:00", "04-05 09:00"),
        ("saturday 13:00", "03-30 13:00"),
        ("saturday 11:00", "04-06 11:00"),
        ("2030-07-01 09:00", "07-01 09:00"),
        ("2030-07-01T09:00:00Z", "07-01 11:00"),
    ],
)
def test_a_time_is_read_in_the_persons_zone(written, expected):
    assert f"{moment_of(written, SATURDAY).astimezone(BERLIN):%m-%d %H:%M}" == expected


@pytest.mark.parametrize(
    "written",
    [
        "in",
        "20",
        "-5m",
        "25:00",
        "soon 09:00",
        "2030-07-01",
        "2030-02-30 09:00",
        "0001-01-01 00:00",
    ],
)
def test_anything_else_is_refused_with_examples(written):
    with pytest.raises(ValueError, match="such as `20m`"):
        moment_of(written, SATURDAY)
