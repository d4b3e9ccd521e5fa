"""The timestamps that terminals and analysers put before their data."""

import re
from contextlib import suppress
from datetime import date

_DAY_S = 86400
_DATE = (
    r"(?:(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|\d\d?[-/]\d\d?[-/]\d\d(?= \d\d?:\d\d:))"
)
_CLOCK = (
    rf"(?:{_DATE}[ T_,-]*)?(?P<chinese_half>[上下]午)? ?(?P<hour>[0-2]?\d):(?P<minute>[0-5]\d):(?P<second>[0-6]\d)"
    r"(?:\.(?P<fraction>\d+)|[:,](?P<milliseconds>\d{3,}))?(?: ?(?P<half>[AaPp][Mm]))?(?:Z|(?P<zone>[-+]\d\d):?\d\d)?"
)
_SECONDS = r"(?P<seconds>[-+]?\d{1,15}\.(?P<decimals>\d+)(?:[eE][-+]?\d\d?)?) ?s?"
# Outside brackets, 10:21:17 followed by another colon is colon-separated hex.
_LEADING_STAMP = re.compile(
    rf'\s*(?P<open>[\[(<【"]\s*)?(?:{_CLOCK}|{_SECONDS})(?(open)\s*[\])>】"]|(?=[\s,;|>\u2190-\uffff]|: |$))'
)
_ANY_DATE_OR_TIME = re.compile(rf"{_DATE}|(?<![\w:])\d\d?:\d\d(?::\d\d)?(?:\.\d+)?(?![\w:])")


class Clock:
    """Turns the stamps of one file into seconds that keep counting past midnight."""

    def __init__(self) -> None:
        self.resolution_s = 1.0
        self._first_day: int | None = None
        self._days = 0
        self._last_s = 0.0

    def split(self, text: str) -> tuple[float | None, str]:
        """A line's time, if it starts with one, and the rest of it."""
        match = _LEADING_STAMP.match(text)
        if not match or _is_colon_hex(match, text):
            return None, text
        decimals = match["fraction"] or match["milliseconds"] or match["decimals"] or ""
        self.resolution_s = min(self.resolution_s, 10.0 ** -min(len(decimals), 9))
        time_s = float(match["seconds"]) if match["seconds"] else self._seconds(match) + float(f"0.{decimals}0")
        return time_s, text[match.end() :]

    def _seconds(self, match: re.Match[str]) -> float:
        hour = int(match["hour"])
        if half := match["half"] or match["chinese_half"]:
            hour = hour % 12 + (12 if half.lower() in ("pm", "下午") else 0)
        time_s = (hour - int(match["zone"] or 0)) * 3600 + int(match["minute"]) * 60 + int(match["second"])
        if (day := _day(match)) is not None:
            self._first_day = self._first_day or day
            self._days = day - self._first_day
        elif time_s < self._last_s - _DAY_S / 2:
            self._days += 1  # No date, or one whose day and month cannot be told apart: midnight has passed.
        self._last_s = time_s
        return self._days * _DAY_S + time_s


def without_dates(text: str) -> str:
    return _ANY_DATE_OR_TIME.sub(" ", text)


def _day(match: re.Match[str]) -> int | None:
    with suppress(TypeError, ValueError):
        return date(int(match["year"]), int(match["month"]), int(match["day"])).toordinal()
    return None


def _is_colon_hex(match: re.Match[str], text: str) -> bool:
    return re.fullmatch(r"\s*\d\d:\d\d:\d\d", text) is not None and not match["open"]
