"""Loops that poll a counter are hurried, and still take as long as they should."""

import pytest

from host_tests.simcore.programs import Running
from host_tests.simcore.waits import COUNTER_DELAYS, Wait, counter_wait

DELAYS_US = [3000, 3000, 3000, 40, 2500, 40, 40, 700, 700, 12, 9000, 100, 100, 100]


def measure(delay, setup="", flags="-O2", delays_us=DELAYS_US):
    """The cycles that each delay took, and the number of register accesses that were really made."""
    source = f"""
        const uint32_t delays[] = {{{", ".join(map(str, delays_us))}}};
        NOINLINE void delay_us(uint32_t us) {{ {delay} }}
        int main(void) {{
            start_board();
            {setup};
            for (unsigned i = 0; i < sizeof delays / 4; i++) {{
                uint32_t start = CYCCNT;
                delay_us(delays[i]);
                note(CYCCNT - start);
            }}
            for (;;) IWDG_KR = 0xAAAA;
        }}"""
    running = Running(source, flags).run(sum(delays_us) * 1.1e-6 + 0.001)
    assert len(running.notes) == len(delays_us)
    for cycles, wanted_us in zip(running.notes, delays_us, strict=True):
        assert (wanted_us - 1) * 168 <= cycles <= wanted_us * 168 * 1.04 + 168
    return running.chip._traffic.accesses


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
@pytest.mark.parametrize("counter", COUNTER_DELAYS)
def test_each_delay_is_within_four_percent_whatever_came_before(counter, flags):
    assert measure(COUNTER_DELAYS[counter], flags=flags) < 10_000


def test_a_delay_on_a_slow_systick_whose_passes_differ():
    delay = COUNTER_DELAYS["SysTick VAL"].replace("168000", "21000").replace("168", "21")
    assert measure(delay, "SYST_LOAD = 20999; SYST_VAL = 0; SYST_CTRL = 3") < 20_000


def test_a_delay_that_kicks_the_watchdog_is_hurried_and_not_bitten():
    delay = "uint32_t start = CYCCNT; while (CYCCNT - start < us * 168) IWDG_KR = 0xAAAA;"
    assert measure(delay, "IWDG_KR = 0x5555; REG(0x40003008) = 3; IWDG_KR = 0xCCCC") < 20_000


def test_a_sixteen_bit_counter_is_not_hurried_past_the_end_of_the_wait():
    delay = "uint16_t start = TIM3(0x24); while ((uint16_t)(TIM3(0x24) - start) < us) {}"
    measure(delay, "TIM3(0x28) = 83; TIM3(0x14) = 1; TIM3(0) = 1; SYST_CTRL = 0", delays_us=[60000, 500, 60000, 60000])


def test_a_counter_with_a_short_round_is_not_hurried_past_its_wrap():
    setup = "TIM3(0x28) = 83; TIM3(0x2C) = 99; TIM3(0x14) = 1; TIM3(0) = 1"
    measure("TIM3(0x24) = 0; while (TIM3(0x24) < us) {}", setup, delays_us=[95, 95, 30, 97, 97])


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-O0", "-O2"])
@pytest.mark.parametrize(
    "delay",
    [
        "TIM3(0x24) = 0; while (TIM3(0x24) != us) {}",
        "uint16_t end = TIM3(0x24) + us; while ((uint16_t)TIM3(0x24) != end) {}",
    ],
)
def test_a_wait_for_one_exact_value_is_not_jumped_over(delay, flags):
    measure(delay, "TIM3(0x28) = 83; TIM3(0x14) = 1; TIM3(0) = 1", flags, delays_us=[300, 40, 777, 300])


def test_a_main_loop_that_acts_on_the_counter_misses_no_turn():
    wait = Wait("for (uint32_t due = CYCCNT;;) if (CYCCNT - due >= 50000) { due += 50000; note(CYCCNT - due); }")
    notes = Running(wait.compile(period_ms=1)).run(0.015).notes
    assert len(notes) in (49, 50)
    assert max(notes) < 1000


def test_interrupts_come_on_time_during_a_hurried_delay():
    running = Running(counter_wait("CYCCNT", "delay_us(50000); note(ticks)").compile(period_ms=1)).run(0.11)
    assert running.notes == [50, 100]


@pytest.mark.parametrize(
    ("flags", "statement"),
    [
        ("-O0", "TIMES(300) { uint32_t start = now(); while (now() - start < 50) {} }"),
        ("-O2", "TIMES(1500) { uint32_t start = CYCCNT; while (CYCCNT - start < 2) {} }"),
        ("-O2", "uint32_t start = CYCCNT; TIMES(3000) { if (CYCCNT - start > 100000) break; passes++; }"),
    ],
)
def test_short_waits_in_a_row_and_work_under_a_timeout_are_not_stretched(flags, statement):
    helpers = "uint32_t raw(void) { return CYCCNT; } uint32_t now(void) { return raw(); }"
    image = Wait(f"{statement}; note(CYCCNT); for (;;) {{}}", helpers, flags=flags).compile(period_ms=1)
    hurried, plain = (Running(image, warp_counters=warp).run().notes for warp in (True, False))
    assert len(plain) == 1
    assert hurried == pytest.approx(plain, rel=0.01)
