"""Hurries a loop that polls a free-running counter: CYCCNT, SysTick's VAL or a timer's CNT.

Such a loop is never idle, so time jumps ahead on trial. If the loop then goes round as before, the wait was not over
and the jump stands. Otherwise it is undone and a shorter one is tried.
"""

from dataclasses import dataclass, field

from ralph_hil.sim.core.bus import Bus
from ralph_hil.sim.core.cpu import Cpu
from ralph_hil.sim.core.registers import LR, PC
from ralph_hil.sim.core.timeline import Timeline
from ralph_hil.sim.core.trial import Trial
from ralph_hil.sim.engine import Engine

LONGEST_PASS = 400
LEARNING_PASSES = 8
READS_BEFORE_ALERT, READS_IN_TAIL, UNEVEN_READS_BEFORE_ALERT = 2, 12, 64
MAX_KNOWN_LOOPS = 1_000
# A wait on a 16-bit difference ends only within a window, and a longer jump could clear that window.
DOUBLING_CYCLES, GROWTH_DIVISOR, LONGEST_JUMP_S = 8_192, 8, 0.001
# The last cycles of a wait go by in stalls that are not tried first: this is all that a wait can run over.
STALL_DIVISOR, LONGEST_STALL_CYCLES = 80, 256


@dataclass
class Loop:
    gaps: set[int] = field(default_factory=set)
    """Instructions from one counter read to the next."""
    accesses: set[tuple[int, int | None]] = field(default_factory=set)
    last_wait_cycles: int = 0

    def may_read(self, address: int) -> bool:
        self.accesses.add((address, None))
        return True

    def may_write(self, address: int, value: int) -> bool:
        self.accesses.add((address, value))
        return True


@dataclass
class Rehearsal:
    """Watches a loop on trial. Its own writes had no effect while it was learnt, so they are left out."""

    loop: Loop
    reads: int = 0
    strayed: bool = False

    def may_read(self, address: int) -> bool:
        self.strayed |= (address, None) not in self.loop.accesses
        return not self.strayed

    def may_write(self, address: int, value: int) -> bool:
        self.strayed |= (address, value) not in self.loop.accesses
        return False


class CounterLoops:
    def __init__(self, engine: Engine, timeline: Timeline, cpu: Cpu, bus: Bus, trial: Trial) -> None:
        self._begun = engine.begun
        self._timeline = timeline
        self._cpu = cpu
        self._bus = bus
        self._trial = trial
        self._rehearsal: Rehearsal | None = None
        self._learning: Loop | None = None
        self._reads = 0
        self.reset()

    def reset(self) -> None:
        self.alerted = False
        self._loops: dict[tuple[int, ...], Loop] = {}
        self._loop = Loop()
        self._last_read = self._last_read_cycles = self._gap = self._switches = 0
        self._wait_began = self._wrap = self._stall_cycles = self._uneven_reads = 0
        self._patience = self._reads_left = READS_BEFORE_ALERT

    def note_read(self, wraps_in_cycles: int) -> None:
        timeline, begun = self._timeline, self._begun.value
        if not begun:
            return  # the debugger's
        at = timeline.executed + begun
        gap, self._last_read = at - self._last_read, at
        self._reads += 1
        if not self._rehearsal:
            self._wrap = timeline.cycles + begun + wraps_in_cycles
        if self._rehearsal:
            self._rehearsal.reads += 1
            self._rehearsal.strayed |= gap not in self._loop.gaps
        elif self._learning:
            self._learning.gaps.add(gap)
        else:
            self._follow(gap, timeline.cycles + begun)

    def _follow(self, gap: int, now: int) -> None:
        """Tell the passes of a wait from the start of the next wait."""
        if gap in self._loop.gaps or (gap == self._gap and gap <= LONGEST_PASS):
            self._reads_left -= 1
            if self._stall_cycles:
                self._timeline.stall(min(self._stall_cycles, (self._wrap - now) // 2))
        elif self._switches != self._cpu.exceptions.switches and now - self._last_read_cycles < DOUBLING_CYCLES:
            self._reads_left, self._stall_cycles = self._patience, 0  # only interrupted
        else:
            if self._stall_cycles:
                self._loop.last_wait_cycles = self._last_read_cycles - self._wait_began
            self._wait_began, self._reads_left, self._stall_cycles = now, self._patience, 0
            self._uneven_reads = self._uneven_reads + 1 if gap <= LONGEST_PASS else 0
        self._gap, self._last_read_cycles, self._switches = gap, now, self._cpu.exceptions.switches
        if self._reads_left <= 0 or self._uneven_reads >= UNEVEN_READS_BEFORE_ALERT * self._patience:
            self.alerted = True
            self._timeline.end_slice()

    def hurry(self) -> None:
        self.alerted = False
        self._uneven_reads = self._stall_cycles = 0
        place = self._cpu.registers.values[LR : PC + 1]
        loop = self._loops.get(place)
        if loop is None or self._gap not in loop.gaps:
            loop = self._learn(place)
        if loop is None:
            self._patience = self._reads_left = min(2 * self._patience, UNEVEN_READS_BEFORE_ALERT)
            return
        self._loop, self._patience, self._reads_left = loop, READS_BEFORE_ALERT, READS_IN_TAIL
        self._approach_end()
        self._last_read_cycles = self._timeline.cycles
        self._stall_cycles = self._stall()

    def _learn(self, place: tuple[int, ...]) -> Loop | None:
        """Watch some passes. They must change nothing, and not include the way out and in again."""
        timeline, loop = self._timeline, Loop()
        instructions = LEARNING_PASSES * self._gap
        if timeline.cycles + instructions >= timeline.next_due:
            return None
        other_changes, reads = timeline.changes - self._reads, self._reads
        self._learning = self._bus.observer = loop
        try:
            uninterrupted = self._cpu.execute(instructions)
        finally:
            self._learning = self._bus.observer = None
        unchanged = timeline.changes - self._reads == other_changes
        if not (uninterrupted and unchanged and loop.gaps) or self._reads - reads < 2 * len(loop.gaps):
            return None
        if max(loop.gaps) > LONGEST_PASS:
            return None
        if len(self._loops) >= MAX_KNOWN_LOOPS:
            self._loops.clear()
        self._loops[place] = loop
        return loop

    def _approach_end(self) -> None:
        """Jump to just short of the wait's end, or of the next alarm."""
        timeline, loop = self._timeline, self._loop
        proof = 2 * sum(loop.gaps) + max(loop.gaps)
        expected = loop.last_wait_cycles - min(loop.last_wait_cycles // (STALL_DIVISOR // 2), 2 * LONGEST_STALL_CYCLES)
        while (room := min(timeline.next_due, self._wrap) - timeline.cycles - 2 * proof) > proof:
            elapsed = timeline.cycles - self._wait_began
            to_expected = expected - elapsed - proof
            jump = to_expected if to_expected > proof else max(min(elapsed, DOUBLING_CYCLES), elapsed // GROWTH_DIVISOR)
            jump = min(max(jump, proof), room, int(LONGEST_JUMP_S * timeline.hz))
            if not self._try(jump, proof):
                while jump > max(2 * proof, 4 * self._stall()):
                    jump //= 2
                    self._try(jump, proof)
                return
            if jump == to_expected:
                return

    def _stall(self) -> int:
        return max(1, min((self._timeline.cycles - self._wait_began) // STALL_DIVISOR, LONGEST_STALL_CYCLES))

    def _try(self, jump: int, proof: int) -> bool:
        timeline, last_read = self._timeline, self._last_read
        self._rehearsal = self._bus.observer = rehearsal = Rehearsal(self._loop)

        def still_waits() -> bool:
            is_in_step = timeline.executed - self._last_read <= max(self._loop.gaps)
            return is_in_step and rehearsal.reads >= 2 and not rehearsal.strayed

        try:
            if self._trial.run(proof, still_waits, after_cycles=jump):
                return True
        finally:
            self._rehearsal = self._bus.observer = None
        self._last_read = last_read
        return False
