"""The fixture on any board: `pytest hil_tests --board f407` runs these on hardware."""

from itertools import pairwise

import pytest

TICK_WRAP = 1 << 32


def test_frames_are_steady_and_in_range(hil):
    judgement = hil.check_frames()
    assert judgement.frames >= 5


def test_the_first_frame_follows_a_reset_at_once(hil):
    hil.frame()
    hil.reset()
    reset_s = hil.now_s
    assert hil.frame().time_s - reset_s < 0.5


def test_the_tick_counts_milliseconds(hil):
    hil.frame()
    before_ms, before_s = hil.read_variable("uwTick"), hil.now_s
    hil.listen(2)
    after_ms, after_s = hil.read_variable("uwTick"), hil.now_s
    assert (after_ms - before_ms) / 1000 == pytest.approx(after_s - before_s, abs=0.005 + hil.jitter_s)


def test_the_period_holds_when_the_tick_wraps(hil):
    hil.write_variable("uwTick", TICK_WRAP - 2500)
    hil.listen(0.2)  # The jump makes one report due at once.

    frames = hil.frames(5)

    assert hil.read_variable("uwTick") < 10_000
    gaps_s = [later.time_s - earlier.time_s for earlier, later in pairwise(frames)]
    assert gaps_s == pytest.approx([1.0] * 4, abs=0.005 + hil.jitter_s)
