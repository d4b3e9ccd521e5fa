"""The clock tree's arithmetic and its limits (RM0090 section 7.2; the datasheet's figures for 2.7 to 3.6 V)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from ralph_hil.sim.peripherals.base import field, megahertz

HSI_HZ = 16_000_000
LSI_HZ = 32_000
LSE_HZ = 32_768

MAX_SYSCLK_HZ = 168_000_000
MAX_SCALE_2_HZ = 144_000_000
MAX_PCLK1_HZ = 42_000_000
MAX_PCLK2_HZ = 84_000_000
HZ_PER_WAIT_STATE = 30_000_000
PLL_INPUT_HZ = (950_000, 2_100_000)
VCO_HZ = (100_000_000, 432_000_000)
PLLN_RANGE = (50, 432)

AHB_DIVIDERS = (1,) * 8 + (2, 4, 8, 16, 64, 128, 256, 512)
APB_DIVIDERS = (1,) * 4 + (2, 4, 8, 16)
PLLSRC_HSE = 1 << 22


class Source(IntEnum):
    HSI = 0
    HSE = 1
    PLL = 2


@dataclass(frozen=True)
class Pll:
    pllcfgr: int
    crystal_hz: int

    @property
    def source(self) -> Source:
        return Source.HSE if self.pllcfgr & PLLSRC_HSE else Source.HSI

    @property
    def source_hz(self) -> int:
        return self.crystal_hz if self.source == Source.HSE else HSI_HZ

    @property
    def m(self) -> int:
        return field(self.pllcfgr, 0, 6)

    @property
    def n(self) -> int:
        return field(self.pllcfgr, 6, 9)

    @property
    def can_lock(self) -> bool:
        return self.m >= 2 and self.n >= 2

    @property
    def output_hz(self) -> int:
        return self.source_hz * self.n // (self.m * (2 + 2 * field(self.pllcfgr, 16, 2)))

    def violations(self) -> Iterator[str]:
        if not self.can_lock:
            yield f"The PLL was started with PLLM = {self.m} and PLLN = {self.n}, and cannot lock."
            return
        input_hz = self.source_hz / self.m
        origin = f"{self.source.name} at {megahertz(self.source_hz)} / PLLM {self.m}"
        if not PLL_INPUT_HZ[0] <= input_hz <= PLL_INPUT_HZ[1]:
            advice = (
                " Was PLLM chosen for another crystal (`crystal` in boards.yaml)?" if self.source == Source.HSE else ""
            )
            yield f"The PLL's input is {megahertz(input_hz)} ({origin}); it must be 1 to 2 MHz.{advice}"
        elif not VCO_HZ[0] <= input_hz * self.n <= VCO_HZ[1]:
            vco = megahertz(input_hz * self.n)
            yield f"The PLL's VCO runs at {vco} ({origin} * PLLN {self.n}); it must be 100 to 432 MHz."
        elif not PLLN_RANGE[0] <= self.n <= PLLN_RANGE[1]:
            yield f"PLLN is {self.n}; it must be 50 to 432."


@dataclass(frozen=True)
class ClockTree:
    sysclk_hz: int = HSI_HZ
    cfgr: int = 0

    @property
    def hclk_hz(self) -> int:
        return self.sysclk_hz // AHB_DIVIDERS[field(self.cfgr, 4, 4)]

    @property
    def apb1_divider(self) -> int:
        return APB_DIVIDERS[field(self.cfgr, 10, 3)]

    @property
    def apb2_divider(self) -> int:
        return APB_DIVIDERS[field(self.cfgr, 13, 3)]

    def core_violations(self, wait_states: int, scale_1: bool) -> Iterator[str]:
        if self.sysclk_hz > MAX_SYSCLK_HZ:
            yield f"SYSCLK is {megahertz(self.sysclk_hz)}; the STM32F407 allows 168 MHz at most."
            return
        needed = math.ceil(self.hclk_hz / HZ_PER_WAIT_STATE) - 1
        if wait_states < needed:
            yield (
                f"The core runs at {megahertz(self.hclk_hz)} with {wait_states} flash wait states; it needs {needed}. "
                "Set FLASH_ACR.LATENCY before raising the clock."
            )
        if not scale_1 and self.hclk_hz > MAX_SCALE_2_HZ:
            yield f"The core runs at {megahertz(self.hclk_hz)} in voltage scale 2 (PWR_CR.VOS), which allows 144 MHz."

    def bus_violations(self) -> Iterator[str]:
        for bus, divider, limit_hz in ((1, self.apb1_divider, MAX_PCLK1_HZ), (2, self.apb2_divider, MAX_PCLK2_HZ)):
            if self.hclk_hz > limit_hz * divider:
                yield (
                    f"APB{bus} runs at {megahertz(self.hclk_hz / divider)}; it allows {megahertz(limit_hz)} at most. "
                    f"Raise its prescaler, RCC_CFGR.PPRE{bus}."
                )
