import time
from datetime import UTC, datetime

import pytest

from backends.errors import reset_notice
from backends.reset_times import reset_time

NOW = datetime(2030, 12, 30, 12, tzinfo=UTC)


@pytest.fixture(autouse=True)
def in_new_york(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (f"Try again in 5s. {reset_notice(NOW.timestamp() + 7200)}", "2030-12-30 14:00"),
        ("It asks for a wait of 600 s, until 2030-12-30 12:10:00 UTC.", "2030-12-30 12:10"),
        ("You will regain access on 2031-01-01 at 00:00 UTC.", "2031-01-01 00:00"),
        ("You've hit your limit · resets 8:40pm (Europe/Paris)", "2030-12-30 19:40"),
        ("You've hit your limit · resets 12am (UTC)", "2030-12-31 00:00"),
        ("Weekly limit · resets Jan 3, 1am (Asia/Tokyo)", "2031-01-02 16:00"),
        ("Usage limit. Try again at 12:05 PM.", "2030-12-30 17:05"),
        ("Upgrade, or try again at Jul 1st, 2031 9:00 AM.", "2031-07-01 13:00"),
        ("Try again in 1 day 2 hours 3 minutes.", "2030-12-31 14:03"),
        ("Your quota will reset after 2h7m0s.", "2030-12-30 14:07"),
        ("Slow down. (next attempt in 7800 s)", "2030-12-30 14:10"),
        ('{"message":"No.","resets_at":4102488000}', "2100-01-01 12:00"),
        ("resets 5pm", None),
        ("resets 5pm (Not/AZone)", None),
        ("resets Feb 31, 5pm (UTC)", None),
        ("regain access on 2020-01-01 at 00:00 UTC", None),
        ("try again in 999999999 days", None),
        ("Try again in 20ms. Retrying in 5s...", None),
    ],
)
def test_the_time_is_read_from_each_vendors_words(error, expected):
    assert reset_time(error, NOW) == (expected and datetime.fromisoformat(f"{expected}Z"))
