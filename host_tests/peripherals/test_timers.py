import pytest

from host_tests.peripherals.rig import PWR_CR, RCC_APB1ENR, RCC_APB2ENR, RCC_BDCR, Rig
from ralph_hil.sim.peripheral import ResetCause

TIM1, TIM2, TIM3, TIM6 = 0x4001_0000, 0x4000_0000, 0x4000_0400, 0x4000_1000
CR1, DIER, SR, EGR, CNT, PSC, ARR, RCR, CCR1 = 0x00, 0x0C, 0x10, 0x14, 0x24, 0x28, 0x2C, 0x30, 0x34
IWDG_KR, IWDG_PR, IWDG_RLR, WWDG_CR, WWDG_CFR = 0x4000_3000, 0x4000_3004, 0x4000_3008, 0x4000_2C00, 0x4000_2C04
RTC_TR, RTC_DR, RTC_CR, RTC_ISR, RTC_ALRMAR, RTC_WPR = (0x4000_2800 + at for at in (0, 4, 8, 0xC, 0x1C, 0x24))


@pytest.fixture
def rig():
    rig = Rig()
    rig[RCC_APB1ENR], rig[RCC_APB2ENR] = 0x1000_081F, 1
    return rig


def start(rig, timer, reload, control=1, prescaler=15999):
    rig[timer + PSC], rig[timer + ARR], rig[timer + EGR], rig[timer + SR] = prescaler, reload, 1, 0
    rig[timer + CR1] = control


def flag_times_ms(rig, timer, flag, span_ms):
    """The whole milliseconds at which a flag was set."""
    times = []
    rig.run(0.0005)
    for time_ms in range(1, span_ms + 1):
        rig.run(0.001)
        if rig[timer + SR] & flag:
            rig[timer + SR] = 0
            times.append(time_ms)
    return times


@pytest.mark.parametrize(("timer", "hz"), [(TIM2, 84e6), (TIM1, 168e6)])
def test_a_timer_on_a_divided_bus_runs_at_twice_its_clock(rig, timer, hz):
    rig.start_pll()
    start(rig, timer, 0xFFFF, prescaler=8399)
    rig.run(0.5)
    assert rig[timer + CNT] == pytest.approx(0.5 * hz / 8400, abs=1)


def test_the_prescaler_takes_effect_only_at_an_update(rig):
    rig[TIM2 + PSC], rig[TIM2 + CR1] = 15, 1
    rig.run(0.01)
    assert rig[TIM2 + CNT] == pytest.approx(160_000, abs=4)


@pytest.mark.parametrize(
    ("timer", "control", "repeats", "expected"),
    [
        (TIM6, 0x01, 0, [5, 10, 15]),
        (TIM3, 0x11, 0, [1, 6, 11, 16]),
        (TIM3, 0x21, 0, [4, 8, 12, 16]),
        (TIM3, 0x09, 0, [5]),
        (TIM3, 0x03, 0, []),
        (TIM1, 0x01, 2, [15]),
    ],
    ids=["up", "down", "centre-aligned", "one pulse", "updates disabled", "repetition"],
)
def test_updates_come_when_the_mode_says(rig, timer, control, repeats, expected):
    rig[timer + RCR] = repeats
    start(rig, timer, 4, control)
    assert flag_times_ms(rig, timer, 1, 17) == expected


def test_compare_sets_its_flag_and_interrupts(rig):
    rig[TIM3 + CCR1], rig[TIM3 + DIER] = 3, 2
    start(rig, TIM3, 9)
    assert flag_times_ms(rig, TIM3, 2, 25) == [3, 13, 23]
    assert rig.is_pending(29)


def test_unwatched_pwm_keeps_its_count_over_a_long_time(rig):
    start(rig, TIM3, 99, prescaler=0)
    began = rig.chip.cycles
    rig.run(3600.0000017)
    assert rig[TIM3 + CNT] == (rig.chip.cycles - began) % 100


def test_a_reload_below_the_count_makes_it_go_all_the_way_round(rig):
    start(rig, TIM3, 100)
    rig.run(0.0505)
    rig[TIM3 + ARR] = 10
    rig.run(1)
    assert rig[TIM3 + CNT] == 1050


def test_tim6_can_be_the_tick():
    rig = Rig("""
        void interrupt(void) { REG(0x40001010) = ~1u; if (++milliseconds % 100 == 0) put('.'); }
        int main(void) {
            RCC_APB1ENR |= 1 << 4, REG(0x40001028) = 15, REG(0x4000102C) = 999, REG(0x40001014) = 1;
            REG(0x4000100C) = 1, REG(0x40001000) = 1;
            enable_irq(54);
        }""")
    rig.run(0.35)
    first, second, third = (time_s for time_s, _ in rig.cable.take(9))
    assert (second - first, third - second) == pytest.approx((0.1, 0.1), abs=1e-6)


def test_a_delay_that_polls_the_count_is_right():
    rig = Rig("""
        int main(void) {
            RCC_APB1ENR |= 1 << 1, REG(0x40000428) = 15, REG(0x40000414) = 1, REG(0x40000400) = 1;
            for (;; put('.')) for (uint16_t start = REG(0x40000424); (uint16_t)(REG(0x40000424) - start) < 50000;) {}
        }""")
    rig.run(0.27)
    assert [time_s for time_s, _ in rig.cable.take(9)] == pytest.approx([0.05, 0.1, 0.15, 0.2, 0.25], rel=0.01)


@pytest.mark.parametrize(("key", "timeout_s"), [(0x5555, 1.0), (0, 0.512)])
def test_the_independent_watchdog_bites_unless_reloaded_and_is_write_protected(rig, key, timeout_s):
    rig[IWDG_KR], rig[IWDG_KR], rig[IWDG_PR], rig[IWDG_RLR] = 0xCCCC, key, 3, 999
    for _ in range(5):
        rig.run(0.4)
        rig[IWDG_KR] = 0xAAAA
    reloaded_s = rig.time_s
    rig.run(5)
    assert rig.resets == [(pytest.approx(reloaded_s + timeout_s), ResetCause.INDEPENDENT_WATCHDOG)]


def test_the_window_watchdog_warns_one_count_before_it_bites(rig):
    rig[WWDG_CFR], rig[WWDG_CR] = 0x27F, 0xFF
    rig.run(63.5 * 4096 / 16e6)
    assert rig[WWDG_CR] == 0xC0 and rig.is_pending(0) and not rig.resets
    rig.run(4096 / 16e6)
    assert rig.resets[0][1] == ResetCause.WINDOW_WATCHDOG


@pytest.mark.parametrize(("counts", "resets"), [(10, 1), (50, 0)])
def test_the_window_watchdog_bites_at_an_early_refresh(rig, counts, resets):
    rig[WWDG_CFR], rig[WWDG_CR] = 0x50, 0xFF
    rig.run(counts * 4096 / 16e6)
    rig[WWDG_CR] = 0x7F
    rig.run(0.001)
    assert len(rig.resets) == resets


def test_the_rtc_needs_backup_access_then_counts_into_a_leap_day_and_rings(rig):
    rig[RCC_BDCR] = 0x8101
    assert rig[RCC_BDCR] == 0
    rig[PWR_CR] |= 1 << 8
    rig[RCC_BDCR], rig[RTC_WPR], rig[RTC_WPR], rig[RTC_ISR] = 0x8101, 0xCA, 0x53, 0x80
    assert rig[RTC_ISR] & 0x40
    rig[RTC_TR], rig[RTC_DR], rig[RTC_ALRMAR], rig[RTC_CR], rig[RTC_ISR] = 0x235958, 0x246228, 0x8080_8001, 0x100, 0
    rig.run(2.5)
    assert (rig[RTC_TR], rig[RTC_DR], rig[RTC_ISR] & 0x100) == (0, 0x248229, 0)
    rig.run(1)
    assert rig[RTC_ISR] & 0x100
