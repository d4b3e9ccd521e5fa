"""General-purpose I/O (RM0090, chapter 8)."""

from collections.abc import Callable
from enum import IntEnum
from functools import lru_cache

from ralph_hil.sim.peripheral import Machine, Peripheral
from ralph_hil.sim.peripherals.base import field

MODER, OTYPER, OSPEEDR, PUPDR, IDR, ODR, BSRR, LCKR, AFRL, AFRH = range(0, 0x28, 4)
ALL_PINS = 0xFFFF
PULL_UP = 1
LCKK = 1 << 16
PORT_LETTERS = "ABCDEFGHI"
# The debug pins come up in their alternate function.
RESET_VALUES_OF = {
    "A": {MODER: 0xA800_0000, OSPEEDR: 0x0C00_0000, PUPDR: 0x6400_0000},
    "B": {MODER: 0x0000_0280, OSPEEDR: 0x0000_00C0, PUPDR: 0x0000_0100},
}
# What the lock freezes: each register's first pin, and its bits per pin.
LOCKABLE = {MODER: (0, 2), OTYPER: (0, 1), OSPEEDR: (0, 2), PUPDR: (0, 2), AFRL: (0, 4), AFRH: (8, 4)}


class Mode(IntEnum):
    INPUT = 0
    OUTPUT = 1
    ALTERNATE = 2
    ANALOG = 3


@lru_cache(maxsize=256)
def _pins_where(register: int, value: int) -> int:
    return sum(1 << pin for pin in range(16) if field(register, 2 * pin, 2) == value)


class Gpio(Peripheral):
    REPEATABLE_WRITES = frozenset({MODER, OTYPER, OSPEEDR, PUPDR, ODR, BSRR})

    def __init__(self, machine: Machine, letter: str) -> None:
        super().__init__(machine, f"GPIO{letter}", 0x4002_0000 + 0x400 * PORT_LETTERS.index(letter))
        self.levels = 0
        self.last_output_s = 0.0
        self._reset_values = RESET_VALUES_OF.get(letter, {})
        self._watchers: dict[Callable[[], None], int] = {}
        self._watched = 0
        self._outside_high = self._outside_low = 0
        self._lock_writes: tuple[int, ...] = ()
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.registers.update(dict.fromkeys(range(0, AFRH + 4, 4), 0) | self._reset_values)
        self._reconfigure()

    def watch(self, pins: int, on_change: Callable[[], None]) -> None:
        """Call `on_change` when one of these pins changes level, in place of those that it watched before."""
        self._watchers = {**self._watchers, on_change: pins}
        self._watched = 0
        for mask in self._watchers.values():
            self._watched |= mask

    def pull(self, pins: int, level: bool | None) -> None:
        """What the outside does to these pins; None leaves them alone. The chip's own drivers are stronger."""
        self._outside_high = self._outside_high & ~pins | (pins if level else 0)
        self._outside_low = self._outside_low & ~pins | (pins if level is False else 0)
        self._reconfigure()

    def read(self, offset: int) -> int:
        return self.levels & self._digital if offset == IDR else self.registers[offset]

    def write(self, offset: int, value: int) -> None:
        registers = self.registers
        if offset == BSRR:
            registers[ODR] = (registers[ODR] & ~(value >> 16) | value) & ALL_PINS
            self._drive()
        elif offset == ODR:
            registers[ODR] = value & ALL_PINS
            self._drive()
        elif offset == LCKR:
            self._write_lock(value)
        elif offset in LOCKABLE:
            frozen = self._frozen_bits(offset) if registers[LCKR] & LCKK else 0
            registers[offset] = registers[offset] & frozen | value & ~frozen
            self._reconfigure()

    def _write_lock(self, value: int) -> None:
        if not self.registers[LCKR] & LCKK:
            pins = value & ALL_PINS
            self._lock_writes = (*self._lock_writes[-2:], value)
            self.registers[LCKR] = value if self._lock_writes == (LCKK | pins, pins, LCKK | pins) else pins

    def _frozen_bits(self, offset: int) -> int:
        first, width = LOCKABLE[offset]
        locked = (self.registers[LCKR] & ALL_PINS) >> first
        return sum((1 << width) - 1 << width * pin for pin in range(16) if locked >> pin & 1)

    def _reconfigure(self) -> None:
        moder = self.registers[MODER]
        self._outputs = _pins_where(moder, Mode.OUTPUT)
        self._digital = ALL_PINS & ~_pins_where(moder, Mode.ANALOG)
        self._at_rest = (_pins_where(self.registers[PUPDR], PULL_UP) | self._outside_high) & ~self._outside_low
        self._drive()

    def _drive(self) -> None:
        output = self.registers[ODR]
        driven = self._outputs & ~(output & self.registers[OTYPER])
        levels = output & driven | self._at_rest & ~driven
        moved, self.levels = levels ^ self.levels, levels
        if moved & self._outputs:
            self.last_output_s = self.machine.time_s
        if moved & self._watched:
            self.machine.changed()
            for on_change, pins in self._watchers.items():
                if moved & pins:
                    on_change()


class Pin:
    """One pin of a port, named like PB6."""

    def __init__(self, port: Gpio, number: int) -> None:
        self.port = port
        self.number = number
        self.mask = 1 << number
        self.name = f"P{port.name[-1]}{number}"

    @property
    def level(self) -> bool:
        return bool(self.port.levels & self.mask)

    @property
    def mode(self) -> Mode:
        return Mode(field(self.port.registers[MODER], 2 * self.number, 2))

    @property
    def open_drain(self) -> bool:
        return bool(self.port.registers[OTYPER] & self.mask)

    @property
    def function(self) -> int | None:
        """Its alternate function's number, if it is in that mode."""
        registers = self.port.registers
        if registers[MODER] >> 2 * self.number & 3 != Mode.ALTERNATE:
            return None
        return registers[AFRH if self.number >= 8 else AFRL] >> 4 * (self.number & 7) & 0xF

    def pull(self, level: bool | None) -> None:
        self.port.pull(self.mask, level)

    def describe(self) -> str:
        drive = "open-drain" if self.open_drain else "push-pull"
        roles = ("an input", f"an output ({drive})", f"in AF{self.function} ({drive})", "analog")
        return f"{self.name} is {roles[self.mode]}"


class Pins(dict[str, Pin]):
    """Every pin of the chip, by name."""

    def __init__(self, ports: list[Gpio]) -> None:
        super().__init__((pin.name, pin) for port in ports for pin in (Pin(port, number) for number in range(16)))
