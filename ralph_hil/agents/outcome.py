"""How a turn ended. It says nothing of whether the work is any good: the gate does."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

# Whole phrases only: `429`, `timeout` and `超时` alone are everyday words in firmware.
DEFAULT_BUSY_PHRASES = (
    "server busy",
    "server is busy",
    "overloaded",
    "try again later",
    "too many requests",
    "rate limit exceeded",
    "rate limit reached",
    "rate_limit_error",
    "usage limit",
    "you've hit your",
    "internal server error",
    "service unavailable",
    "bad gateway",
    "gateway timeout",
    "connection refused",
    "econnrefused",
    "econnreset",
    "api error: 5",
    "api error: 429",
    "服务器繁忙",
    "服务繁忙",
    "系统繁忙",
    "请稍后再试",
    "请稍后重试",
    "请求过于频繁",
    "负载已饱和",
)
LAST_LINES = 5
MAX_LINE_CHARACTERS = 500


class Ending(StrEnum):
    FINISHED = "finished"
    TRANSIENT = "transient"
    USAGE_LIMIT = "usage-limit"
    FATAL = "fatal"
    TIMED_OUT = "timed-out"


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    message: str = ""  # What went wrong, in the CLI's own words where it had any.
    final_text: str = ""
    remedy: str = ""
    resume_at: datetime | None = None  # With a time zone. None where the CLI names no time.
    cost_usd: float | None = None
    input_tokens: int = 0  # Cached input included.
    output_tokens: int = 0
    sounds_busy: bool = False  # Counts only if the turn also changed nothing and claimed nothing.


def last_lines(text: str, count: int = LAST_LINES) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return "\n".join(line[-MAX_LINE_CHARACTERS:] for line in lines[-count:])


def sounds_busy(text: str, phrases: Sequence[str]) -> bool:
    ending = last_lines(text).casefold()
    return any(phrase.strip().casefold() in ending for phrase in phrases if phrase.strip())
