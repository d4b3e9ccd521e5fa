"""The interrupt controller's registers (ARMv7-M, B3.4)."""

from collections.abc import Iterable

from ralph_hil.sim.core.priorities import EXCEPTION_COUNT, FIRST_IRQ, IRQ_COUNT, PRIORITY_BITS, Priorities
from ralph_hil.sim.core.timeline import Timeline
from ralph_hil.sim.peripheral import WORD_MASK, Machine, Peripheral

ISER, ICER, ISPR, ICPR, IABR, IPR = 0x000, 0x080, 0x100, 0x180, 0x200, 0x300
BANK_SIZE = 0x80
ALL_IRQS = (1 << IRQ_COUNT) - 1 << FIRST_IRQ


class Nvic(Peripheral):
    SIZE = 0x400

    def __init__(self, machine: Machine, timeline: Timeline, priorities: Priorities) -> None:
        super().__init__(machine, "NVIC", 0xE000_E100)
        self._timeline = timeline
        self._priorities = priorities

    def read(self, offset: int) -> int:
        priorities = self._priorities
        if offset >= IPR:
            return read_priorities(priorities, FIRST_IRQ + offset - IPR)
        active = sum(1 << number for number in priorities.active) if offset < IABR + BANK_SIZE else 0
        numbers = priorities.enabled if offset < ISPR else priorities.pending if offset < IABR else active
        return numbers >> _first_number(offset) & WORD_MASK

    def write(self, offset: int, value: int) -> None:
        self.write_lanes(offset, value, WORD_MASK)

    def write_lanes(self, offset: int, bits: int, mask: int) -> None:
        priorities, bank = self._priorities, offset & -BANK_SIZE
        numbers = bits << _first_number(offset) & ALL_IRQS
        if offset >= IPR:
            write_priorities(priorities, FIRST_IRQ + offset - IPR, bits, mask, range(FIRST_IRQ, EXCEPTION_COUNT))
        elif bank == ISER:
            priorities.enabled |= numbers
        elif bank == ICER:
            priorities.enabled &= ~numbers
        elif bank == ISPR:
            for number in range(numbers.bit_length()):
                if numbers >> number & 1:
                    priorities.pend(number)
        elif bank == ICPR:
            priorities.unpend(numbers)
        if priorities.pending:
            self._timeline.end_slice()


def _first_number(offset: int) -> int:
    return FIRST_IRQ + 8 * (offset % BANK_SIZE)


def read_priorities(priorities: Priorities, first: int) -> int:
    return int.from_bytes(bytes(priorities.priority[first : first + 4]), "little")


def write_priorities(priorities: Priorities, first: int, bits: int, mask: int, existing: Iterable[int]) -> None:
    for number in existing:
        lane = number - first
        if 0 <= lane < 4 and mask >> 8 * lane & 1:
            priorities.priority[number] = bits >> 8 * lane & PRIORITY_BITS
