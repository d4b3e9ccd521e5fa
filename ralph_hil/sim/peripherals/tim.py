"""Timers TIM1 to TIM14: counting, update and compare (RM0090, chapters 17 to 20).

The count is worked out from the core's cycles when it is needed. A timer event is spent only on a flag that is
still clear, so fast PWM with no interrupt costs nothing.
"""

from dataclasses import dataclass

from ralph_hil.sim.peripheral import Machine
from ralph_hil.sim.peripherals.base import Clock, ClockedPeripheral, IrqSource, field

CR1, CR2, SMCR, DIER, SR, EGR, CCMR1, CCMR2, CCER, CNT, PSC, ARR, RCR, CCR1 = range(0, 0x38, 4)
CEN, UDIS, URS, OPM, DIR, CMS, ARPE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 4, 3 << 5, 1 << 7
UIF = UG = 1 << 0
COMPARE_FLAGS, TIF = 0x1E, 1 << 6
SMS, ECE = 0x7, 1 << 14
SELF_CLOCKED_MODES = (0, 4, 6)  # none, reset and trigger; the others count or gate on an input


@dataclass(frozen=True)
class TimKind:
    channels: int
    bits: int = 16
    counts_down: bool = False
    repeats: bool = False


ADVANCED = TimKind(4, counts_down=True, repeats=True)
GENERAL_32 = TimKind(4, bits=32, counts_down=True)
GENERAL_16 = TimKind(4, counts_down=True)
TWO_CHANNELS, ONE_CHANNEL, BASIC = TimKind(2), TimKind(1), TimKind(0)


class Tim(ClockedPeripheral):
    def __init__(
        self, machine: Machine, name: str, base: int, kind: TimKind, update_irq: IrqSource, compare_irq: IrqSource
    ) -> None:
        super().__init__(machine, name, base)
        self._kind = kind
        self._top = (1 << kind.bits) - 1
        self._update_irq, self._compare_irq = update_irq, compare_irq
        self._next_flag = machine.timer(self._on_flag_due)
        self._unmodelled: str | None = None
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.registers[ARR] = self._top
        self._prescaler, self._reload, self._repeats_left = 0, self._top, 0
        self._counted_until = self.machine.cycles
        self._configure()
        self._plan()

    def set_clock(self, clock: Clock) -> None:
        self._catch_up()
        super().set_clock(clock)
        self._plan()

    def read(self, offset: int) -> int:
        if offset == CNT and self._counting:
            self._catch_up()
            self.machine.counter_read(self._cycles_until(self._counts_to_turn()))
        elif self._unmodelled and offset in (SR, CNT):
            self.machine.read_unmodelled(self._unmodelled)
        return self.registers[offset]

    def write(self, offset: int, value: int) -> None:
        self._catch_up()
        if offset == SR:
            self.registers[SR] &= value
        elif offset == EGR:
            self._generate(value)
        else:
            wide = offset in (CNT, ARR) or CCR1 <= offset < CCR1 + 16
            self.registers[offset] = value & (self._top if wide else 0xFFFF)
            self._configure()
        self._plan()

    def _configure(self) -> None:
        registers = self.registers
        if not self._kind.counts_down:
            registers[CR1] &= ~(DIR | CMS)
        if not registers[CR1] & ARPE:
            self._reload = registers[ARR]
        modes = registers[CCMR2] << 16 | registers[CCMR1]
        channels = range(self._kind.channels)
        self._compares = [(2 << n, registers[CCR1 + 4 * n]) for n in channels if not field(modes, 8 * n, 2)]
        captures = any(field(modes, 8 * n, 2) and field(registers[CCER], 4 * n, 1) for n in channels)
        slave = registers[SMCR] & (SMS | ECE)
        self._self_clocked = slave in SELF_CLOCKED_MODES
        what = f"{self.name}'s slave mode" if slave else f"{self.name}'s input capture" if captures else None
        if what != self._unmodelled:
            self._unmodelled = what
            self.machine.set_unmodelled_irq(self._compare_irq.irq, what)
            self.machine.set_unmodelled_irq(self._update_irq.irq, what)

    def _generate(self, events: int) -> None:
        self.registers[SR] |= events & (COMPARE_FLAGS | TIF)
        if events & UG:
            self._update_event(flagged=not self.registers[CR1] & URS)
            if self.registers[CR1] & CMS:
                self.registers[CR1] &= ~DIR
            self.registers[CNT] = self._reload if self.registers[CR1] & DIR else 0
            self._counted_until = self.machine.cycles

    def _update_event(self, *, flagged: bool) -> None:
        registers = self.registers
        if not registers[CR1] & UDIS:
            self._prescaler, self._reload = registers[PSC], registers[ARR]
            self._repeats_left = registers[RCR] & 0xFF if self._kind.repeats else 0
            registers[SR] |= UIF if flagged else 0

    @property
    def _counting(self) -> bool:
        return bool(self.registers[CR1] & CEN and self.clock.hz and self._reload and self._self_clocked)

    @property
    def _cycles_per_count(self) -> int:
        # A timer runs at twice its bus's clock, unless that is HCLK itself.
        return max(1, self.clock.hclk_divider // 2) * (self._prescaler + 1)

    def _counts_to_turn(self) -> int:
        """Until the counter overflows, underflows or, when centre-aligned, turns round."""
        control, count = self.registers[CR1], self.registers[CNT]
        distance = count if control & DIR else (self._reload - count) & self._top
        return max(1, distance if control & CMS else distance + 1)

    def _counts_to(self, value: int) -> int:
        ahead = value - self.registers[CNT]
        return (-ahead if self.registers[CR1] & DIR else ahead) & self._top

    def _cycles_until(self, counts: int) -> int:
        return self._counted_until + counts * self._cycles_per_count - self.machine.cycles

    def _catch_up(self) -> None:
        """Within a leg this also works backwards, for when the core undoes a jump in time."""
        now = self.machine.cycles
        while self._counting:
            counts, to_turn = (now - self._counted_until) // self._cycles_per_count, self._counts_to_turn()
            self._counted_until += min(counts, to_turn) * self._cycles_per_count
            self._step(min(counts, to_turn - 1))
            if counts < to_turn:
                return
            if self._turn():
                self._skip_whole_rounds(now)
        self._counted_until = now

    def _step(self, counts: int) -> None:
        registers = self.registers
        for flag, value in self._compares:
            if 0 < self._counts_to(value) <= counts:
                registers[SR] |= flag
        registers[CNT] = (registers[CNT] + (-counts if registers[CR1] & DIR else counts)) & self._top

    def _turn(self) -> bool:
        """Take the last count of a leg. True if it ended the repetitions."""
        registers, due = self.registers, not self._repeats_left
        if due:
            self._update_event(flagged=True)
            registers[CR1] &= ~CEN if registers[CR1] & OPM else ~0
        else:
            self._repeats_left -= 1
        registers[CR1] ^= DIR if registers[CR1] & CMS else 0
        registers[CNT] = self._reload if registers[CR1] & DIR else 0
        for flag, value in self._compares:
            if value == registers[CNT] or value > self._reload:
                registers[SR] |= flag
        return due

    def _skip_whole_rounds(self, now: int) -> None:
        """Leave one round to be counted, so that it sets every flag that the skipped ones would have."""
        round_cycles = 2 * (self._repeats_left + 1) * self._counts_to_turn() * self._cycles_per_count
        self._counted_until += max(0, (now - self._counted_until) // round_cycles - 1) * round_cycles

    def _on_flag_due(self) -> None:
        self._catch_up()
        self._plan()

    def _plan(self) -> None:
        registers = self.registers
        raised = registers[SR] & registers[DIER]
        self._update_irq.set(raised & UIF)
        self._compare_irq.set(raised & COMPARE_FLAGS)
        awaited = [value for flag, value in self._compares if not registers[SR] & flag]
        if self._counting and (awaited or not registers[SR] & UIF or registers[CR1] & OPM):
            counts = min([self._counts_to_turn(), *filter(None, map(self._counts_to, awaited))])
            self._next_flag.start_cycles(self._cycles_until(counts))
        elif self._next_flag.running:
            self._next_flag.cancel()
