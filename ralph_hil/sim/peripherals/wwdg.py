"""Window watchdog (RM0090, chapter 22)."""

import math
from typing import ClassVar

from ralph_hil.sim.peripheral import Machine, ResetCause
from ralph_hil.sim.peripherals.base import Clock, ClockedPeripheral, IrqSource, field

CR, CFR, SR = 0x00, 0x04, 0x08
COUNTER, T6, WDGA = 0x7F, 1 << 6, 1 << 7
EWI, EWIF = 1 << 9, 1 << 0
BASE_DIVIDER = 4096


class Wwdg(ClockedPeripheral):
    """CR holds the value that the counter will have when the timer fires: 0x40 for the warning, then 0x3F."""

    RESET_VALUES: ClassVar = {CR: COUNTER, CFR: COUNTER}

    def __init__(self, machine: Machine, irq: IrqSource) -> None:
        super().__init__(machine, "WWDG", 0x4000_2C00)
        self.countdown = machine.timer(lambda: self._load(self.registers[CR] & COUNTER))
        self._irq = irq

    def reset(self) -> None:
        super().reset()
        self.countdown.cancel()
        self._irq.set(False)

    def set_clock(self, clock: Clock) -> None:
        count = self._count()
        super().set_clock(clock)
        self._load(count)

    def read(self, offset: int) -> int:
        if offset != CR or not self.countdown.running:
            return self.registers[offset]
        self.machine.counter_read()
        return WDGA | self._count()

    def write(self, offset: int, value: int) -> None:
        registers, count = self.registers, self._count()
        if offset == CR:
            too_early = registers[CR] & WDGA and count > registers[CFR] & COUNTER
            registers[CR] |= value & WDGA
            self._load(0 if too_early else value & COUNTER)
        elif offset == CFR:
            registers[CFR] = value & 0x3FF | registers[CFR] & EWI
            self._load(count)
        elif offset == SR:
            registers[SR] &= value
            self._irq.set(registers[SR] and registers[CFR] & EWI)

    @property
    def _tick_s(self) -> float:
        return (BASE_DIVIDER << field(self.registers[CFR], 7, 2)) / self.clock.hz

    def _count(self) -> int:
        ticks_left = math.ceil(round(self.countdown.remaining_s / self._tick_s, 4)) if self.countdown.running else 0
        return (self.registers[CR] & COUNTER) + ticks_left

    def _load(self, count: int) -> None:
        registers = self.registers
        self.countdown.cancel()
        if not (registers[CR] & WDGA and self.clock.hz):
            registers[CR] = registers[CR] & WDGA | count
        elif count < T6:
            self.machine.request_reset(ResetCause.WINDOW_WATCHDOG)
        else:
            goal = T6 if count > T6 else T6 - 1
            registers[CR] = WDGA | goal
            registers[SR] |= EWIF if count == T6 else 0
            self.countdown.start((count - goal) * self._tick_s)
        self._irq.set(registers[SR] and registers[CFR] & EWI)
