import time
from datetime import UTC, datetime

import pytest

from ralph_hil.agents.reset_time import parse_reset_time

NOW = datetime(2030, 12, 30, 14, 0, tzinfo=UTC)  # 22:00 in Shanghai


@pytest.fixture(autouse=True)
def in_shanghai(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("You've hit your 5-hour limit · resets 4:52pm (UTC)", "2030-12-30 16:53"),
        ("5-hour limit reached ∙ resets 3am", "2030-12-30 19:01"),
        ("resets 12am", "2030-12-30 16:01"),
        ("resets 12:30pm", "2030-12-31 04:31"),
        ("resets 23:30", "2030-12-30 15:31"),
        ("resets 9:58pm", "2030-12-30 13:59"),
        ("resets 5pm (America/Los_Angeles)", "2030-12-31 01:01"),
        ("resets 11pm (No/Such_Zone)", "2030-12-30 15:01"),
        ("resets Jan 2, 9:52am (Europe/Berlin)", "2031-01-02 08:53"),
        ("resets Dec 31 at 9am", "2030-12-31 01:01"),
        ("or try again at 11:50 PM.", "2030-12-30 15:51"),
        ("or try again at Jan 3rd, 2031 8:50 AM.", "2031-01-03 00:51"),
        ("or try again in 5 days 22 hours 11 minutes.", "2031-01-05 12:11"),
        ("Your quota will reset after 4h28m20s.", "2030-12-30 18:28:20"),
    ],
)
def test_each_wording_gives_its_moment(text, utc):
    assert parse_reset_time(text, NOW) == datetime.fromisoformat(utc).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["You've hit your usage limit.", "resets 99:99", "resets Feb 30, 1am", "resets 5 pins"]
)
def test_no_time_is_invented(text):
    assert parse_reset_time(text, NOW) is None
