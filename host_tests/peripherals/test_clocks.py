import pytest

from host_tests.peripherals.rig import FLASH_ACR, PWR_CR, RCC_APB1ENR, RCC_CFGR, RCC_CR, RCC_CSR, RCC_PLLCFGR, Rig
from ralph_hil.sim.peripheral import ResetCause


@pytest.mark.parametrize(("crystal", "m"), [("8MHz", 8), ("25MHz", 25)])
def test_the_pll_makes_168_mhz_from_the_boards_crystal(crystal, m):
    rig = Rig(crystal=crystal)
    rig.start_pll(m)
    assert rig.chip.hclk_hz == 168_000_000
    assert rig[RCC_CFGR] & 0xC == 8
    assert rig.violations == []


@pytest.mark.parametrize(
    ("set_up", "cause"),
    [
        ({"m": 25}, "input is 0.32 MHz"),
        ({"m": 4}, "VCO runs at 672 MHz"),
        ({"n": 360}, "SYSCLK is 180 MHz"),
        ({"m": 0}, "cannot lock"),
        ({"wait_states": 4}, "4 flash wait states; it needs 5"),
        ({"prescalers": 0x9000}, "APB1 runs at 84 MHz"),
        ({"prescalers": 0x1400}, "APB2 runs at 168 MHz"),
    ],
)
def test_a_forbidden_set_up_is_reported(set_up, cause):
    rig = Rig()
    rig.start_pll(**set_up)
    assert cause in " ".join(rig.violations)


def test_lowering_the_latency_or_the_voltage_afterwards_is_reported_until_the_next_image():
    rig = Rig()
    rig.start_pll()
    rig[FLASH_ACR] = 0x700
    rig[RCC_APB1ENR], rig[PWR_CR] = 1 << 28, 0
    rig.chip.reset(ResetCause.SOFTWARE)
    assert len(rig.violations) == 2
    rig.chip.reset(ResetCause.SOFTWARE, by_debugger=True)
    assert rig.violations == []


def test_prescalers_set_just_after_the_switch_are_accepted():
    rig = Rig()
    rig.start_pll()
    rig[RCC_CFGR] = 2
    rig.run(10e-6)
    rig[RCC_CFGR] = 0x9402
    rig.run(0.001)
    assert rig.violations == []


def test_the_switch_waits_for_its_source_and_a_running_pll_cannot_be_changed():
    rig = Rig()
    rig[RCC_CFGR] = 2
    rig.run(0.001)
    assert rig.chip.hclk_hz == 16_000_000
    rig.start_pll()
    rig[RCC_PLLCFGR], rig[RCC_CR] = 0x2400_3010, 0
    rig.run(0.001)
    assert rig.chip.hclk_hz == 168_000_000


def test_reset_flags_gather_until_they_are_removed():
    rig = Rig()
    assert rig[RCC_CSR] >> 24 == 0x0E
    rig[RCC_CSR] |= 1 << 24
    rig.chip.reset(ResetCause.SOFTWARE)
    rig.chip.reset(ResetCause.INDEPENDENT_WATCHDOG)
    assert rig[RCC_CSR] >> 24 == 0x34


RTC_WAKES_EACH_SECOND = """
    RCC_APB1ENR |= 1 << 28, REG(0x40007000) |= 1 << 8, REG(0x40023870) = 0x8101;
    REG(0x40002824) = 0xCA, REG(0x40002824) = 0x53, REG(0x4000280C) = 0, REG(0x40002814) = 0, REG(0x40002808) = 0x4404;
    REG(0x40013C00) = REG(0x40013C08) = 1 << 22;
    enable_irq(3);
    REG(0xE000ED10) = 4;"""


def test_stop_mode_wakes_on_the_rtc_with_hsi_for_a_clock():
    rig = Rig(f"""
        void interrupt(void) {{ REG(0x4000280C) = 0, REG(0x40013C14) = 1 << 22; }}
        int main(void) {{
            REG(0x40023800) |= 1 << 16, REG(0x40023808) = 1;
            sleep_ms(1);
            {RTC_WAKES_EACH_SECOND}
            for (;;) {{ __asm__("wfi"); put('0' + REG(0x40023808)); while (!(USART2_SR & 0x40)) {{}} }}
        }}""")
    assert rig.received(3.5) == b"000"


def test_standby_ends_in_a_reset_that_the_backup_registers_outlast():
    rig = Rig(f"""
        int main(void) {{
            {RTC_WAKES_EACH_SECOND}
            put(REG(0x40002850)++), put(REG(0x40007004) & 2);
            while (!(USART2_SR & 0x40)) {{}}
            REG(0x40007000) |= 6;
        }}""")
    assert rig.received(2.5) == bytes([0, 0, 1, 2, 2, 2])
    assert [cause for _, cause in rig.resets] == [ResetCause.STANDBY] * 2
