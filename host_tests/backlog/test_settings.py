from datetime import datetime

import pytest

from ralph_hil.errors import UsageError
from ralph_hil.loop.limits import next_occurrence
from ralph_hil.loop.settings import load_settings


@pytest.fixture
def root(tmp_path):
    (tmp_path / ".ralph").mkdir()
    (tmp_path / ".ralph/config.yaml").write_text(
        "max-attempts: 7\nmax_retries: 7\nkeep_entries: 7\nuntil: 7:30\nagent_command: ./agent\nno_branch: true\n"
    )
    return tmp_path


def test_the_command_line_beats_the_environment_which_beats_the_file(root, monkeypatch):
    monkeypatch.setenv("RALPH_MAX_ATTEMPTS", "8")
    monkeypatch.setenv("RALPH_MAX_RETRIES", "8")
    monkeypatch.setenv("RALPH_BOARD", "sim, f407")
    settings = load_settings(root, {"max_attempts": "9", "board": [], "no_branch": None})
    assert (settings.max_attempts, settings.max_retries, settings.keep_entries, settings.max_iterations) == (
        9,
        8,
        7,
        30,
    )
    assert (settings.board, settings.until, settings.no_branch) == (("sim", "f407"), "07:30", True)


def test_a_tool_on_the_command_line_replaces_the_files_agent_command(root):
    assert load_settings(root).agent_command == "./agent"
    assert load_settings(root, {"tool": "codex"}).agent_command is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_attempts": "0"}, "--max-attempts"),
        ({"until": "25:00"}, "07:30"),
        ({"tool": "cladue"}, "claude"),
        ({"max_cost": "nan"}, "--max-cost"),
        ({"commit_message": "{story}"}, "{title}"),
        ({"tool": "codex", "agent_command": "x"}, "only one"),
    ],
)
def test_a_bad_option_is_named_with_its_remedy(root, options, words):
    with pytest.raises(UsageError) as caught:
        load_settings(root, options)
    assert words in str(caught.value)


def test_a_mistyped_key_of_the_file_suggests_the_right_one(root):
    (root / ".ralph/config.yaml").write_text("model: x\nmax_atempts: 2\n")
    with pytest.raises(UsageError, match=r"(?s)config.yaml:2.*max_attempts"):
        load_settings(root)


@pytest.mark.parametrize(("clock_time", "day"), [("07:30", 2), ("18:00", 2), ("23:59", 1)])
def test_until_means_the_next_time_the_clock_shows_it(clock_time, day):
    moment = next_occurrence(clock_time, datetime(2026, 6, 1, 18, 0).astimezone())
    assert f"{moment:%d %H:%M}" == f"0{day} {clock_time}"
