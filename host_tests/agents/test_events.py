"""From each CLI's events to one outcome."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from host_tests.agents import samples as s
from ralph_hil.agents import failure
from ralph_hil.agents.outcome import Ending
from ralph_hil.agents.registry import ADAPTERS, TOOLS

FIRMWARE_TALK = "Set 115200 baud, HAL_TIMEOUT is 500 ms; error 429 and the rate limit are handled; 超时 too."
NO_NETWORK = s.codex_error("Reconnecting... waiting for network (Connection failed)")


def reader_after(tool, events):
    reader = ADAPTERS[tool].reader(len)
    for event in events:
        reader.feed(json.dumps(event))
    return reader


def outcome_of(tool, events, returncode=1, timeout_message=""):
    return reader_after(tool, events).outcome(returncode, timeout_message)


AMP_USAGE = {"input_tokens": 500, "cache_read_input_tokens": 400, "output_tokens": 40}
CLAUDE_USAGE = {"big": {"inputTokens": 500, "cacheReadInputTokens": 300, "outputTokens": 30}} | {
    "small": {"cacheCreationInputTokens": 100, "outputTokens": 10}
}


@pytest.mark.parametrize(
    ("tool", "events", "cost_usd"),
    [
        (
            "claude",
            [
                s.claude_retries(1, 529, "server_error"),
                s.claude_limit("allowed", 1_900_000_000),
                s.claude_result("Started.", total_cost_usd=0.1, modelUsage={"big": {"inputTokens": 100}}),
                s.claude_result(FIRMWARE_TALK, modelUsage=CLAUDE_USAGE),
            ],
            0.25,
        ),
        ("codex", [s.codex_error("Reconnecting... 1/5"), s.codex_says(FIRMWARE_TALK), s.CODEX_COMPLETED], None),
        ("opencode", [s.opencode_step("tool-calls"), s.opencode_says(FIRMWARE_TALK), s.opencode_step("stop")], 0.25),
        (
            "gemini",
            [
                s.gemini_says("Go.", "user"),
                *map(s.gemini_says, (FIRMWARE_TALK[:9], FIRMWARE_TALK[9:])),
                s.GEMINI_SUCCESS,
            ],
            None,
        ),
        ("amp", [{"type": "assistant", "message": {"usage": AMP_USAGE}}, s.claude_result(FIRMWARE_TALK)], None),
    ],
)
def test_a_good_turn_is_finished_whatever_it_mentions_or_recovered_from(tool, events, cost_usd):
    outcome = outcome_of(tool, events, returncode=0)
    assert (outcome.ending, outcome.final_text) == (Ending.FINISHED, FIRMWARE_TALK)
    assert (outcome.cost_usd, outcome.input_tokens, outcome.output_tokens) == (cost_usd, 900, 40)
    assert ADAPTERS[tool].reports_cost == (cost_usd is not None)


@pytest.mark.parametrize(
    ("tool", "events", "returncode"),
    [
        ("claude", s.claude_fails("API Error: 529 Overloaded.", "server_error", 529), 1),
        ("claude", s.claude_fails("API Error: Request rejected (429) for this API key", "rate_limit", 429), 1),
        ("claude", s.claude_fails("Check your API key's gateway", "server_error", api_error="connection_failed"), 1),
        ("claude", [s.claude_runs("make")], -9),
        ("claude", [s.claude_runs("make"), s.claude_result("", is_error=True, terminal_reason="aborted_tools")], 0),
        ("codex", s.codex_fails("unexpected status 529 <unknown status code>: Overloaded"), 1),
        ("codex", s.codex_fails("exceeded retry limit, last status: 429 Too Many Requests"), 1),
        ("codex", s.codex_fails("We’re currently experiencing high demand"), 1),
        ("codex", s.codex_fails("当前分组上游负载已饱和"), 1),
        ("opencode", s.opencode_fails("Internal server error", 500), 1),
        ("opencode", s.opencode_fails("Cannot connect to API: ECONNREFUSED"), 1),
        ("gemini", s.gemini_fails("[API Error: Internal error.]"), 500 % 256),
        ("gemini", s.gemini_fails("[API Error: Check your plan and billing. Please retry in 3.5s.]"), 429 % 256),
        ("amp", [{"type": "result", "is_error": True, "error": "Model overloaded"}], 1),
    ],
)
def test_trouble_with_the_service_is_transient(tool, events, returncode):
    outcome = outcome_of(tool, events, returncode)
    assert outcome.ending is Ending.TRANSIENT
    assert outcome.message


@pytest.mark.parametrize(
    ("tool", "events", "returncode", "remedy"),
    [
        ("claude", s.claude_fails("Not logged in", "authentication_failed"), 1, failure.LOG_IN),
        ("claude", s.claude_fails("Credit balance is too low", "billing_error", 400), 1, failure.ADD_CREDIT),
        ("claude", s.claude_fails("No such model", "model_not_found", 404), 1, failure.CHOOSE_MODEL),
        ("claude", s.claude_fails("Prompt is too long", "invalid_request", 400), 1, failure.SHORTEN_PROMPT),
        ("codex", s.codex_fails("unexpected status 401 Unauthorized"), 1, failure.LOG_IN),
        ("codex", s.codex_fails("Missing environment variable: `KEY`."), 1, failure.LOG_IN),
        ("codex", s.codex_fails("Quota exceeded. Check your plan and billing details."), 1, failure.ADD_CREDIT),
        ("codex", s.codex_fails("The model `gpt-0` does not exist."), 1, failure.CHOOSE_MODEL),
        ("opencode", s.opencode_fails("余额不足", 429), 1, failure.ADD_CREDIT),
        ("opencode", s.opencode_fails("none set", name="ProviderAuthError"), 1, failure.LOG_IN),
        ("gemini", s.gemini_fails("[API Error: No.]"), 403 % 256, failure.LOG_IN),
        ("gemini", s.gemini_fails("[API Error: No.]"), 403, failure.LOG_IN),
    ],
)
def test_what_needs_a_person_is_fatal_with_the_message_and_a_remedy(tool, events, returncode, remedy):
    outcome = outcome_of(tool, events, returncode)
    assert (outcome.ending, outcome.remedy) == (Ending.FATAL, remedy)
    assert json.dumps(outcome.message) in json.dumps(events)


@pytest.mark.parametrize(
    ("tool", "events", "resume_at"),
    [
        (
            "claude",
            [s.claude_limit("rejected", 1_900_000_000), *s.claude_fails("Limit", "rate_limit", 429)],
            datetime.fromtimestamp(1_900_000_000, UTC),
        ),
        (
            "claude",
            s.claude_fails("Claude AI usage limit reached|1900000000", "unknown"),
            datetime.fromtimestamp(1_900_000_000, UTC),
        ),
        (
            "codex",
            s.codex_fails("You’ve hit your usage limit. Buy credits or try again at Mar 2nd, 2031 8:50 PM."),
            datetime(2031, 3, 2, 20, 51).astimezone(),
        ),
        ("gemini", s.gemini_fails("[API Error: You have exhausted your daily quota on this model.]"), None),
    ],
)
def test_a_usage_limit_says_when_it_ends(tool, events, resume_at):
    outcome = outcome_of(tool, events)
    assert (outcome.ending, outcome.resume_at) == (Ending.USAGE_LIMIT, resume_at)


@pytest.mark.parametrize(
    ("tool", "events"),
    [
        ("claude", [s.claude_result(None, is_error=True, subtype="error_max_budget_usd", errors=["Over budget"])]),
        ("claude", s.claude_fails("Flagged", "invalid_request", stop_reason="refusal")),
        ("codex", [s.codex_runs("make"), *s.codex_fails("Codex ran out of room in the model's context window.")]),
        ("gemini", s.gemini_fails("Reached max session turns", "FatalTurnLimitedError")),
    ],
)
def test_the_limits_of_one_turn_neither_stop_the_night_nor_earn_a_retry(tool, events):
    outcome = outcome_of(tool, events)
    assert outcome.ending is Ending.FINISHED
    assert outcome.message


@pytest.mark.parametrize(
    ("tool", "events", "recovery", "ending"),
    [
        ("codex", [NO_NETWORK] * 3, s.codex_says("Back."), Ending.TRANSIENT),
        ("opencode", [s.opencode_step("unknown")] * 10, s.opencode_says("Back."), Ending.TRANSIENT),
        (
            "claude",
            [s.claude_retries(attempt, 401, "authentication_failed") for attempt in (1, 2, 3)],
            s.claude_says("Back."),
            Ending.FATAL,
        ),
    ],
)
def test_a_cli_that_would_retry_in_vain_is_stopped(tool, events, recovery, ending):
    assert not reader_after(tool, events[:-1]).should_stop()
    assert not reader_after(tool, [*events[:-1], recovery, events[0]]).should_stop()
    assert reader_after(tool, events).should_stop()
    assert outcome_of(tool, events, -15).ending is ending


@pytest.mark.parametrize(
    ("events", "ending"),
    [
        ([s.claude_runs("sleep 9999")], Ending.TIMED_OUT),
        ([s.claude_retries(1, None, "unknown")], Ending.TRANSIENT),
        ([s.claude_retries(1, None, "unknown"), s.claude_runs("sleep 9999")], Ending.TIMED_OUT),
        ([s.claude_result()], Ending.FINISHED),
    ],
)
def test_running_out_of_time_is_put_down_to_whatever_was_waited_for(events, ending):
    assert outcome_of("claude", events, 143, "Out of time.").ending is ending


KEYS = st.sampled_from(["message", "content", "usage", "error", "part", "item", "text", "type", "result", "tokens"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "text", "tool_use", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
KINDS = st.sampled_from(["assistant", "result", "error", "item.completed", "turn.failed", "step_finish", "text"])


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(KINDS, st.dictionaries(KEYS, ANY_JSON, max_size=4))
def test_events_of_an_unknown_shape_still_give_an_outcome_that_can_be_stored(kind, fields):
    for tool in TOOLS:
        outcome = outcome_of(tool, [{**fields, "type": kind}])
        assert "\ud800" not in outcome.message + outcome.final_text
        assert outcome.input_tokens >= 0
