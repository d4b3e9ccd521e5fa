"""Decides how far to execute, and when to look whether the core is only waiting."""

from collections.abc import Callable

from ralph_hil.sim.core.bus import Bus
from ralph_hil.sim.core.counters import CounterLoops
from ralph_hil.sim.core.cpu import Cpu
from ralph_hil.sim.core.idle import IdleLoops
from ralph_hil.sim.core.registers import PC
from ralph_hil.sim.core.timeline import Timeline
from ralph_hil.sim.core.traffic import LONG_POLL, Traffic
from ralph_hil.sim.core.trial import Trial

LONGEST_SLICE = 1 << 18
"""Instructions between two looks at the wall clock, and at most between two looks for an idle loop."""
SETTLE_IN_MEMORY, SETTLE_ON_BUS, SETTLE_IN_HANDLER = 256, 16, 2_048
"""Instructions that code gets to fall back into its idle loop. Those that touch a register cost 300 times more."""
ACCESSES_BETWEEN_LOOKS = 512
SHORTEST_FREEZE_PASSES = 64
FIRST_STORM_LOOK, STORM_LOOK_ENTRIES = 4, 8


class Pace:
    def __init__(
        self,
        timeline: Timeline,
        cpu: Cpu,
        bus: Bus,
        traffic: Traffic,
        idle: IdleLoops,
        trial: Trial,
        counters: CounterLoops,
        *,
        skip_idle: bool,
    ) -> None:
        self._timeline = timeline
        self._cpu = cpu
        self._bus = bus
        self._traffic = traffic
        self._mark = idle.mark
        self._trial = trial
        self._counters = counters
        self._skip_idle = traffic.alerts_are_on = skip_idle
        self._idle = idle
        self.reset()

    def reset(self) -> None:
        self._idle.reset()
        self._counters.reset()
        self._traffic.alerted = False
        self._period = 1
        self._settle = self._backoff = SETTLE_IN_MEMORY
        self._look_at = self._not_before = self._timeline.cycles + self._settle
        self._switches = self._cpu.exceptions.switches
        self._calm_changes, self._calm_entries, self._storm_look = -1, 0, FIRST_STORM_LOOK

    def advance(self) -> None:
        """Bring the core closer to the next alarm."""
        timeline, cpu, traffic = self._timeline, self._cpu, self._traffic
        if self._switches != cpu.exceptions.switches:
            self._plan_after_switch()
        room = timeline.next_due - timeline.cycles
        if room <= 0:
            return
        if self._counters.alerted:
            self._without_poll_alerts(self._counters.hurry)
        elif traffic.alerted:
            self._without_poll_alerts(self._skip_poll)
        elif not self._skip_idle:
            cpu.execute(min(room, LONGEST_SLICE))
        elif (wait := self._look_at - timeline.cycles) > 0 and traffic.accesses < traffic.access_budget:
            if cpu.execute(min(room, wait)) and wait < room and timeline.cycles < timeline.next_due:
                self._without_poll_alerts(self._look)
        else:
            self._without_poll_alerts(self._look)

    def note_sleep(self) -> None:
        self._backoff = self._settle = SETTLE_IN_MEMORY
        self._look_at = self._not_before = 0
        self._traffic.note_idle()

    def _look_for_storm(self) -> None:
        """Exceptions that follow one another with nothing else changing are an idle loop as well."""
        if self._timeline.changes != self._calm_changes:
            self._calm_changes, self._calm_entries, self._storm_look = self._timeline.changes, 0, FIRST_STORM_LOOK
            return
        self._calm_entries += 1
        if self._calm_entries < self._storm_look or not self._skip_idle:
            return
        if self._calm_entries == self._storm_look:
            self._mark.set()
        elif self._mark.registers_are_back() and self._mark.skip_if_back():
            self._calm_changes = -1
        elif self._calm_entries >= self._storm_look + STORM_LOOK_ENTRIES:
            self._storm_look *= 4

    def _plan_after_switch(self) -> None:
        self._switches = self._cpu.exceptions.switches
        self._traffic.alerted = self._counters.alerted = False
        if self._cpu.priorities.active:
            self._look_for_storm()
            self._look_at = self._timeline.cycles + SETTLE_IN_HANDLER
            return
        self._traffic.last_return = self._timeline.executed
        # End at a whole number of periods before the alarm, so that no remainder is left after the skip.
        room = self._timeline.next_due - self._timeline.cycles
        wait = self._settle + (room - self._settle) % self._period
        self._look_at = max(self._timeline.cycles + wait, self._not_before)

    def _without_poll_alerts(self, action: Callable[[], None]) -> None:
        self._traffic.alerts_are_on = self._traffic.alerted = False
        action()
        self._traffic.alerts_are_on = self._skip_idle

    def _look(self) -> None:
        self._traffic.access_budget = self._traffic.accesses + ACCESSES_BETWEEN_LOOKS
        callbacks = self._traffic.accesses + self._cpu.unmaskings
        self._cpu.ran_through = True
        period = self._idle.skip_known()
        if not period and self._backoff > self._settle and self._is_undisturbed():
            period = self._idle.search_and_skip()
        if period:
            is_cheap = callbacks == self._traffic.accesses + self._cpu.unmaskings
            self._note_skip(period, SETTLE_IN_MEMORY if is_cheap else SETTLE_ON_BUS)
        else:
            self._backoff = min(2 * self._backoff, LONGEST_SLICE)
            self._look_at = self._not_before = self._timeline.cycles + self._backoff

    def _is_undisturbed(self) -> bool:
        """Whether a failed look left the core running, with nothing for the run loop to do first."""
        return self._cpu.ran_through and self._timeline.cycles < self._timeline.next_due

    def _note_skip(self, period: int, settle: int) -> None:
        self._period = period
        self._backoff = self._settle = settle + 2 * period
        self._look_at = self._timeline.next_due + self._settle
        self._not_before = self._traffic.repeats = 0
        self._traffic.note_idle()

    def _skip_poll(self) -> None:
        traffic, changes = self._traffic, self._timeline.changes
        address, period = traffic.polled, traffic.period
        if not period:
            return  # one instruction that reads twice
        if skipped_period := self._idle.skip(period):
            self._note_skip(skipped_period, SETTLE_ON_BUS)
            return
        is_still_polling = (traffic.polled, traffic.period, self._timeline.changes) == (address, period, changes)
        if is_still_polling and traffic.repeats >= LONG_POLL and self._is_undisturbed():
            self._run_frozen(address, period)

    def _run_frozen(self, address: int, period: int) -> None:
        """A poll that counts down a timeout is not idle, but until the next alarm its register is a constant."""
        timeline, registers = self._timeline, self._cpu.registers
        pc, passes = registers.values[PC], 16 * SHORTEST_FREEZE_PASSES
        self._bus.freeze(address)
        try:
            while True:
                passes = min(passes, (timeline.next_due - timeline.cycles) // period, LONGEST_SLICE // period)
                if passes < SHORTEST_FREEZE_PASSES:
                    return
                if self._trial.run(passes * period, lambda: registers.values[PC] == pc):
                    self._traffic.note_frozen_polls(passes * period)
                    if passes == LONGEST_SLICE // period:
                        return
                    passes *= 2
                else:
                    passes //= 4
        finally:
            self._bus.thaw()
