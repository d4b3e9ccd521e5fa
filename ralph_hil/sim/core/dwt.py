"""The data watchpoint and trace unit: its cycle counter and PC sample, with no comparators (ARMv7-M, C1.8)."""

from ralph_hil.sim.core.cpu import Cpu
from ralph_hil.sim.core.registers import PC
from ralph_hil.sim.core.timeline import Timeline
from ralph_hil.sim.peripheral import WORD_MASK, Machine, Peripheral

CTRL, CYCCNT, PCSR = 0x00, 0x04, 0x1C
CYCCNTENA, NUMCOMP = 1, 0xF << 28


class Dwt(Peripheral):
    """Part of the debug logic, so only a power cycle resets it."""

    SIZE = 0x1000

    def __init__(self, machine: Machine, timeline: Timeline, cpu: Cpu) -> None:
        super().__init__(machine, "DWT", 0xE000_1000)
        self._timeline = timeline
        self._cpu = cpu
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._trace_is_enabled = False
        self._zero_at: int | None = None

    def enable_trace(self, enabled: bool) -> None:
        count = self._count()
        self._trace_is_enabled = enabled
        self._count_from(count)

    def read(self, offset: int) -> int:
        if offset == CYCCNT and self._zero_at is not None:
            self.machine.counter_read()
            return self._count()
        if offset == PCSR:
            return WORD_MASK if self._cpu.halted else self._cpu.registers.values[PC]
        return self.registers[offset]

    def write(self, offset: int, value: int) -> None:
        count = value if offset == CYCCNT else self._count()
        self.registers[offset] = value & ~NUMCOMP if offset == CTRL else value
        self._count_from(count)

    def _count(self) -> int:
        if self._zero_at is None:
            return self.registers[CYCCNT]
        return (self._timeline.now - self._timeline.halted_cycles - self._zero_at) & WORD_MASK

    def _count_from(self, count: int) -> None:
        self.registers[CYCCNT] = count
        counts = self._trace_is_enabled and self.registers[CTRL] & CYCCNTENA
        self._zero_at = self._timeline.now - self._timeline.halted_cycles - count if counts else None
