"""What a CLI's own error message means. The model's prose never comes here."""

import re
from http import HTTPStatus

from ralph_hil.agents.outcome import Ending, Outcome
from ralph_hil.agents.reset_time import parse_reset_time

MAX_MESSAGE_CHARACTERS = 2000
LOG_IN = "Start the agent's CLI by hand and log in again, or set a valid API key."
ADD_CREDIT = "Add credit or raise the spending limit of the agent's account."
CHOOSE_MODEL = "Name a model that this account can use with --model."
SHORTEN_PROMPT = "Shorten the story, your own prompt file or the Codebase Patterns in progress.txt."
UPDATE_CLI = "Update the agent's CLI, or start it your own way with --agent-command."
LEAVE_ROOT = "Run ralph-hil as an ordinary user. In a disposable container you can set IS_SANDBOX=1 instead."
TRY_BY_HAND = "Start the agent's CLI by hand in this folder, and mend what it complains of."


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_STATUS = re.compile(r"(?:status(?: code)?|api error|http):? \(?([45]\d\d)\b", re.IGNORECASE)
_SHORT_WAIT = _any_of(r"(?:retry|try again) in [\d.]+ ?m?s", "wait and try again later")
_USAGE_LIMIT = _any_of(
    r"hit your [\w -]{0,30}limit",
    r"(?:usage|hour|weekly|session) limit (?:has been )?reached",
    "out of extra usage",
    "exhausted your",
)
_TOO_LONG = _any_of(
    "prompt is too long",
    "context[ _](?:window|length)",
    "input token count exceeds",
    "input exceeds the maximum",
)
_NEEDS_A_PERSON = (
    (_any_of("root/sudo"), LEAVE_ROOT),
    (
        _any_of(
            "credit balance|billing|insufficient[ _](?:quota|balance|credit|funds)|out of credits",
            "specified API usage limits|余额不足|额度不足|额度已用尽|欠费",
        ),
        ADD_CREDIT,
    ),
    (
        _any_of(
            "api[ _-]?key|unauthori[sz]ed|authenticat|credential|not logged in|/login|(?:log|sign) in again",
            "auth method|missing environment variable|token (?:has )?(?:expired|been revoked)|refresh token|无效的令牌",
        ),
        LOG_IN,
    ),
    (_any_of(r"model.{0,80}(?:not exist|not ?found|not supported)", "issue with the selected model"), CHOOSE_MODEL),
    (_any_of(r"(?:unknown|unexpected|unrecognized) (?:option|argument|flag)|usage:|show help|\[boolean]"), UPDATE_CLI),
)
_REMEDY_BY_STATUS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: LOG_IN,
    HTTPStatus.PAYMENT_REQUIRED: ADD_CREDIT,
    HTTPStatus.FORBIDDEN: LOG_IN,
    HTTPStatus.NOT_FOUND: CHOOSE_MODEL,
}
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)
_SERVICE_TROUBLE = _any_of(
    "overloaded|at capacity|high demand|rate.?limit|too many requests|try again later|timed out|繁忙",
    "connection (?:refused|reset|dropped|failed|error)|stream disconnected|fetch failed|econn|enotfound|eai_again",
)


def classify(message: str, *, status: int | None = None, worked: bool, otherwise: Ending) -> Outcome:
    """`worked`: the agent had used a tool. `otherwise`: what a message of no known kind means."""
    message = message.strip()[:MAX_MESSAGE_CHARACTERS]
    status = status or (int(found[1]) if (found := _STATUS.search(message)) else None)
    if _USAGE_LIMIT.search(message):
        return Outcome(Ending.USAGE_LIMIT, message, resume_at=parse_reset_time(message))
    if _SHORT_WAIT.search(message) or (status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return Outcome(Ending.TRANSIENT, message)
    if _TOO_LONG.search(message):
        # A context that filled up during the work is this story's trouble; the next story starts afresh.
        return Outcome(Ending.FINISHED if worked else Ending.FATAL, message, remedy=SHORTEN_PROMPT)
    remedy = next((remedy for pattern, remedy in _NEEDS_A_PERSON if pattern.search(message)), None)
    if status in _WORTH_RETRYING and remedy != ADD_CREDIT:
        return Outcome(Ending.TRANSIENT, message)
    if remedy or status:
        return Outcome(Ending.FATAL, message, remedy=remedy or _REMEDY_BY_STATUS.get(status or 0, TRY_BY_HAND))
    if _SERVICE_TROUBLE.search(message):
        return Outcome(Ending.TRANSIENT, message)
    return Outcome(otherwise, message, remedy=TRY_BY_HAND if otherwise is Ending.FATAL else "")
