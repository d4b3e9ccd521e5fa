"""The flash patch and breakpoint unit's six breakpoints (ARMv7-M, C1.11)."""

from ralph_hil.sim.core.memory import Memory
from ralph_hil.sim.engine import Engine
from ralph_hil.sim.peripheral import Machine, Peripheral

CTRL = 0x00
COMPARATORS = range(0x08, 0x20, 4)
ENABLE, KEY = 1, 2
SIX_CODE_AND_TWO_LITERAL = 0x260
WORD_ADDRESS, LOWER_HALF, UPPER_HALF = 0x1FFF_FFFC, 1 << 30, 1 << 31


class Fpb(Peripheral):
    """Part of the debug logic, so only a power cycle resets it."""

    SIZE = 0x1000

    def __init__(self, machine: Machine, engine: Engine, memory: Memory) -> None:
        super().__init__(machine, "FPB", 0xE000_2000)
        self._engine = engine
        self._memory = memory
        self._hooks: dict[int, int] = {}

    def reset(self) -> None:
        super().reset()
        self._place_hooks()

    def read(self, offset: int) -> int:
        return self.registers[offset] | (SIX_CODE_AND_TWO_LITERAL if offset == CTRL else 0)

    def write(self, offset: int, value: int) -> None:
        if offset != CTRL:
            self.registers[offset] = value
        elif value & KEY:
            self.registers[CTRL] = value & ENABLE
        self._place_hooks()

    def _place_hooks(self) -> None:
        wanted = {
            (comparator & WORD_ADDRESS) + half
            for comparator in (self.registers[offset] for offset in COMPARATORS)
            for half, bit in ((0, LOWER_HALF), (2, UPPER_HALF))
            if self.registers[CTRL] and comparator & ENABLE and comparator & bit
        }
        self._memory.code_is_stale |= wanted != self._hooks.keys()
        for address in self._hooks.keys() - wanted:
            self._engine.remove_hook(self._hooks.pop(address))
        for address in wanted - self._hooks.keys():
            self._hooks[address] = self._engine.add_breakpoint(address)
