"""progress.txt, the archive, and a disk that gives out."""

import errno
import itertools
import json
import os

import pytest

from host_tests.loop.rig import backlog, story, subjects

PATTERNS = "## Codebase Patterns\n- I2C needs a timeout\n\n- ticks are in ms\n"


def archived(rig, name):
    return [path.read_text() for path in sorted((rig.root / ".ralph/archive").rglob(name))]


@pytest.mark.slow
def test_a_new_branch_name_archives_the_old_run_and_keeps_the_patterns(any_vcs):
    rig = any_vcs(files={"progress.txt": f"{PATTERNS}---\n## Monday\n- an old entry\n---\n"})
    assert rig.run().code == 0
    old = rig.copy.read("prd.json")
    rig.copy.write({"prd.json": backlog([story(7)], "ralph/next")})
    assert rig.run().code == 0
    assert archived(rig, "prd.json") == [old]
    assert "an old entry" in archived(rig, "progress.txt")[0]
    assert PATTERNS in rig.copy.read("progress.txt")
    assert "an old entry" not in rig.copy.read("progress.txt")
    assert "I2C needs a timeout" in rig.prompt(2)


@pytest.mark.parametrize("heading", ["## Day {}\n", ""], ids=["headings", "only-rules"])
def test_trimming_archives_first_and_keeps_the_real_patterns_whole(git, heading):
    entries = "".join(f"{heading.format(day)}- note {day}: updated Codebase Patterns\n---\n" for day in range(9))
    rig = git(files={"progress.txt": f"{PATTERNS}---\n{entries}"})
    assert rig.run("--summarize-every", "1", "--keep-entries", "2").code == 0
    progress = rig.copy.committed()["progress.txt"].decode()
    assert (PATTERNS in progress, "note 8" in progress, "note 7" in progress) == (True, True, False)
    assert archived(rig, "progress*")[0].startswith(f"{PATTERNS}---\n{entries}")


def test_a_state_folder_that_cannot_be_written_is_a_clear_stop(git, monkeypatch):
    rig = git()
    (rig.out / "file").touch()
    monkeypatch.setenv("RALPH_STATE_DIR", str(rig.out / "file" / "state"))  # Permissions would not stop root.
    result = rig.run()
    assert (result.code, rig.turns(), rig.copy.status()) == (2, [], [])
    assert "RALPH_STATE_DIR" in result.output


def fill_disk_at(step, rig, monkeypatch):
    """Whether the run got as far as that write."""
    fsync, writes = os.fsync, itertools.count(1)

    def failing(descriptor):
        if next(writes) >= step:
            os.ftruncate(descriptor, 5)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        result = rig.run()
    if result.code:
        assert "No space left" in result.output
        assert json.loads(rig.copy.read("prd.json"))["userStories"]
        assert rig.copy.read("progress.txt").startswith(PATTERNS)
        assert rig.run().code == 0
    assert (rig.copy.messages(), rig.added()) == (subjects(1), {"src/main.c", "src/US-1.c"})
    return result.code != 0


@pytest.mark.slow
@pytest.mark.parametrize("stride", [11, pytest.param(3, marks=pytest.mark.slow)])
def test_a_full_disk_is_a_clear_stop_and_the_next_run_finishes(git, monkeypatch, stride):
    steps = itertools.count(stride, stride)
    stops = 0
    while fill_disk_at(next(steps), git(files={"progress.txt": PATTERNS}), monkeypatch):
        stops += 1
    assert stops
