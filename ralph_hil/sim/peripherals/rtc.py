"""Real-time clock: calendar, alarms, wake-up timer and backup registers (RM0090, chapter 26)."""

import calendar
from typing import ClassVar

from ralph_hil.sim.peripheral import Machine, Peripheral
from ralph_hil.sim.peripherals.base import field
from ralph_hil.sim.peripherals.exti import RTC_ALARM_LINE, RTC_WAKEUP_LINE, Exti
from ralph_hil.sim.peripherals.pwr import Pwr

TR, DR, CR, ISR, PRER, WUTR, CALIBR, ALRMAR, ALRMBR, WPR, SSR = range(0, 0x2C, 4)
TAFCR, ALRMASSR, ALRMBSSR, BKP0R = 0x40, 0x44, 0x48, 0x50
FMT, ALRAE, ALRBE, WUTE, TSE = 1 << 6, 1 << 8, 1 << 9, 1 << 10, 1 << 11
ALRAF, ALRBF, WUTF = ALRAE, ALRBE, WUTE  # each one's interrupt enable is four bits up in CR
WRITE_ALLOWED_FLAGS, INITS, RSF, INITF, INIT, EVENT_FLAGS = 0x7, 1 << 4, 1 << 5, 1 << 6, 1 << 7, 0x7F00
WDSEL = 1 << 30
KEYS = (0xCA, 0x53)
SECONDS_PER_DAY = 86_400
UNMODELLED_BITS = {
    CR: (FMT | TSE, "12-hour format or time stamp"),
    TAFCR: (0x9, "tamper detection"),
    ALRMASSR: (0xF << 24, "sub-second alarm"),
    ALRMBSSR: (0xF << 24, "sub-second alarm"),
}


def _from_bcd(digits: int) -> int:
    return (digits >> 4) * 10 + (digits & 0xF)


def _to_bcd(*values: int) -> int:
    return int.from_bytes(bytes(value // 10 << 4 | value % 10 for value in values), "big")


def _next_day(date: int) -> int:
    year, month, day = _from_bcd(field(date, 16, 8)), _from_bcd(field(date, 8, 5)), _from_bcd(field(date, 0, 6)) + 1
    if day > calendar.monthrange(2000 + year, min(max(month, 1), 12))[1]:
        day, month = 1, month + 1
    if month > 12:
        month, year = 1, year + 1
    return _to_bcd(year % 100, month, day) | (field(date, 13, 3) % 7 + 1) << 13


class Rtc(Peripheral):
    """In the backup domain, so a reset of the chip leaves it running."""

    RESET_VALUES: ClassVar = {DR: 0x2101, PRER: 0x007F_00FF, WUTR: 0xFFFF}

    def __init__(self, machine: Machine, pwr: Pwr, exti: Exti) -> None:
        super().__init__(machine, "RTC", 0x4000_2800)
        self._pwr = pwr
        self._exti = exti
        self._clock_hz = 0.0
        self._last_keys = (0, 0)
        self._second = machine.timer(self._count_second)
        self._wake_up = machine.timer(self._on_wake_up)

    def reset(self) -> None:
        super().reset()
        self._last_keys = (0, 0)
        self.set_clock_hz(0)

    def set_clock_hz(self, hz: float) -> None:
        if hz != self._clock_hz:
            self._clock_hz = hz
            self._second.cancel()
            self._wake_up.cancel()
            self._run()

    def read(self, offset: int) -> int:
        if offset == ISR:
            return self._status()
        if offset == SSR and self._second.running:
            self.machine.counter_read()
            top = field(self.registers[PRER], 0, 15)
            return min(top, int(self._second.remaining_s / self._second_s * (top + 1)))
        return self.registers[offset]

    def write(self, offset: int, value: int) -> None:
        registers, unlocked = self.registers, self._last_keys == KEYS
        if not self._pwr.backup_writable:
            return
        if offset == WPR:
            self._last_keys = (self._last_keys[1], value & 0xFF)
        elif offset == ISR:
            registers[ISR] = registers[ISR] & value & EVENT_FLAGS | (value if unlocked else registers[ISR]) & INIT
        elif (
            offset >= BKP0R or offset == TAFCR or (unlocked and (offset not in (TR, DR, PRER) or registers[ISR] & INIT))
        ):
            registers[offset] = value
            bits, feature = UNMODELLED_BITS.get(offset, (0, ""))
            if value & bits:
                self.machine.note_unmodelled(f"RTC's {feature}")
        self._run()

    def write_lanes(self, offset: int, bits: int, mask: int) -> None:
        self.write(offset, self.read(offset) & ~mask | bits)

    def _status(self) -> int:
        status = self.registers[ISR] | ~self.registers[CR] >> 8 & WRITE_ALLOWED_FLAGS
        if self._clock_hz:
            status |= INITF if status & INIT else RSF
        return status | (INITS if field(self.registers[DR], 16, 8) else 0)

    @property
    def _second_s(self) -> float:
        prescalers = self.registers[PRER]
        return (field(prescalers, 16, 7) + 1) * (field(prescalers, 0, 15) + 1) / self._clock_hz

    @property
    def _wake_up_s(self) -> float:
        choice, counts = field(self.registers[CR], 0, 3), field(self.registers[WUTR], 0, 16) + 1
        if choice < 4:
            return counts * (16 >> choice) / self._clock_hz
        return (counts + (0x1_0000 if choice >= 6 else 0)) * self._second_s

    def _run(self) -> None:
        if not self._clock_hz or self.registers[ISR] & INIT:
            self._second.cancel()
        elif not self._second.running:
            self._second.start(self._second_s)
        if not (self._clock_hz and self.registers[CR] & WUTE):
            self._wake_up.cancel()
        elif not self._wake_up.running:
            self._wake_up.start(self._wake_up_s)

    def _count_second(self) -> None:
        registers = self.registers
        hours, minutes, seconds = (_from_bcd(byte) for byte in (registers[TR] & 0x3F7F7F).to_bytes(3, "big"))
        days, seconds = divmod(hours * 3600 + minutes * 60 + seconds + 1, SECONDS_PER_DAY)
        registers[TR] = _to_bcd(seconds // 3600, seconds // 60 % 60, seconds % 60)
        if days:
            registers[DR] = _next_day(registers[DR])
        for flag, alarm in ((ALRAF, registers[ALRMAR]), (ALRBF, registers[ALRMBR])):
            if registers[CR] & flag and self._matches(alarm):
                self._raise(flag, RTC_ALARM_LINE)
        self._run()

    def _matches(self, alarm: int) -> bool:
        day = field(self.registers[DR], 13, 3) if alarm & WDSEL else field(self.registers[DR], 0, 6)
        difference = (alarm & ~WDSEL) ^ (day << 24 | self.registers[TR])
        return all(byte & 0x80 or not byte for byte in difference.to_bytes(4, "big"))  # a byte's top bit masks it

    def _on_wake_up(self) -> None:
        self._raise(WUTF, RTC_WAKEUP_LINE)
        self._run()

    def _raise(self, flag: int, line: int) -> None:
        rises = not self.registers[ISR] & flag
        self.registers[ISR] |= flag
        if rises and self.registers[CR] & flag << 4:
            self._exti.rise(line)
            self._pwr.wake_up()
