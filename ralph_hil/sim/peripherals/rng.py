"""Random number generator (RM0090, chapter 24). It gives the same numbers on every run."""

import random

from ralph_hil.sim.peripheral import Machine, Peripheral
from ralph_hil.sim.peripherals.base import IrqSource
from ralph_hil.sim.peripherals.rcc import Rcc

CR, SR, DR = 0x00, 0x04, 0x08
RNGEN, IE = 1 << 2, 1 << 3
DRDY, CECS = 1 << 0, 1 << 1


class Rng(Peripheral):
    def __init__(self, machine: Machine, irq: IrqSource, rcc: Rcc) -> None:
        super().__init__(machine, "RNG", 0x5006_0800)
        self._irq = irq
        self._rcc = rcc
        self._numbers = random.Random(407)

    def reset(self) -> None:
        super().reset()
        self._irq.set(False)

    def read(self, offset: int) -> int:
        if offset == SR:
            return self._status()
        if offset == DR and self._status() & DRDY:
            self.machine.changed()
            return self._numbers.getrandbits(32)
        return self.registers[offset]

    def write(self, offset: int, value: int) -> None:
        if offset == CR:
            self.registers[CR] = value & (RNGEN | IE)
            self._irq.set(value & IE and self._status() & DRDY)

    def _status(self) -> int:
        if not self.registers[CR] & RNGEN:
            return 0
        return DRDY if self._rcc.pll_running else CECS  # its clock is the PLL's Q output
