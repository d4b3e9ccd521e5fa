"""When a usage limit ends, from the sentence in which a CLI says so."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PRINTED_TO = timedelta(minutes=1)  # The CLIs cut the seconds off.
_JUST_PASSED = timedelta(minutes=10)  # Such a time means now, not tomorrow.
_HALF_A_YEAR = timedelta(days=183)

_EPOCH = re.compile(r"\|(\d{10})\b")
_SPAN_PART = r"(\d{1,6}(?:\.\d+)?)\s*(days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s)(?![a-z])"
_SPAN = re.compile(rf"(?:again|resets?|retry) (?:in|after) ((?:{_SPAN_PART}(?:,| and)?\s*)+)", re.IGNORECASE)
_CLOCK = re.compile(
    rf"""(?:resets?(?:\ at|\ on)?|again\ (?:at|on))\s+
    (?:(?P<month>{"|".join(_MONTHS)})[a-z]*\.?\s+(?P<day>\d{{1,2}})(?:st|nd|rd|th)?,?\s+(?:(?P<year>\d{{4}}),?\s+)?(?:at\s+)?)?
    (?P<hour>\d{{1,2}})(?=:|\s*[ap]m)(?::(?P<minute>\d\d))?\s*(?P<half>[ap]m)?
    (?:\s*\((?P<zone>[\w/+-]+)\))?""",
    re.IGNORECASE | re.VERBOSE,
)


def parse_reset_time(text: str, now: datetime | None = None) -> datetime | None:
    now = now or datetime.now(UTC)
    if epoch := _EPOCH.search(text):
        return from_epoch(float(epoch[1]))
    try:
        if span := _SPAN.search(text):
            parts = re.findall(_SPAN_PART, span[1].lower())
            return now + timedelta(seconds=sum(float(count) * _UNIT_SECONDS[unit[0]] for count, unit in parts))
        if clock := _CLOCK.search(text):
            return _next_occurrence(clock, now).astimezone(UTC) + _PRINTED_TO
    except (ValueError, OverflowError):
        pass
    return None


def from_epoch(seconds: float | None) -> datetime | None:
    try:
        return datetime.fromtimestamp(seconds, UTC) if seconds else None
    except (ValueError, OverflowError, OSError):
        return None


def _next_occurrence(clock: re.Match[str], now: datetime) -> datetime:
    zone = _zone(clock["zone"])
    # Without a zone the time stays naive, so that the system applies daylight saving as of that day.
    today = now.astimezone(zone).replace(tzinfo=zone)
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    moment = today.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
    if not clock["month"]:
        return moment if moment > today - _JUST_PASSED else moment + timedelta(days=1)
    month = _MONTHS.index(clock["month"].lower()) + 1
    moment = moment.replace(year=int(clock["year"] or today.year), month=month, day=int(clock["day"]))
    return moment if clock["year"] or moment > today - _HALF_A_YEAR else moment.replace(year=moment.year + 1)


def _zone(name: str | None) -> tzinfo | None:
    """The CLIs print local time, so local time will do on Windows, which has no zone database."""
    if name == "UTC":
        return UTC
    try:
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
