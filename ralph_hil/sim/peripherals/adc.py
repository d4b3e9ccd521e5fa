"""Analog-to-digital converter, started by software (RM0090, chapter 13). Every pin sits at half scale."""

from ralph_hil.sim.peripheral import Machine, Peripheral
from ralph_hil.sim.peripherals.base import IrqSource, field
from ralph_hil.sim.peripherals.dma import Request
from ralph_hil.sim.peripherals.signature import TEMPERATURE_30_C_COUNTS, VREFINT_COUNTS

SR, CR1, CR2, SQR1, SQR3, JDR1, DR = 0x00, 0x04, 0x08, 0x2C, 0x34, 0x3C, 0x4C
EOC, JEOC, JSTRT, STRT = 1 << 1, 1 << 2, 1 << 3, 1 << 4
EOCIE, JEOCIE, SCAN, DISCEN = 1 << 5, 1 << 7, 1 << 8, 1 << 11
ADON, CONT, DMA, EOCS, ALIGN = 1 << 0, 1 << 1, 1 << 8, 1 << 10, 1 << 11
JSWSTART, SWSTART, EXTERNAL_TRIGGERS = 1 << 22, 1 << 30, 3 << 20 | 3 << 28
CONVERTER_SIZE, COMMON_CCR, MULTI = 0x100, 0x304, 0x1F

HALF_SCALE = 0x800
INTERNAL_CHANNELS = {16: TEMPERATURE_30_C_COUNTS, 17: VREFINT_COUNTS}
CONVERSION_S = 5e-6
# Far slower than the chip, whose million conversions a second would leave no time to run the firmware.
FREE_RUNNING_S = 500e-6


class Converter(Peripheral):
    def __init__(self, machine: Machine, name: str, base: int, irq: IrqSource, request: Request) -> None:
        super().__init__(machine, name, base)
        self._started = False
        self._irq = irq
        self._request = request
        self._converting = machine.timer(self._finish)
        self._rank = 0

    def reset(self) -> None:
        super().reset()
        self._write_control(0)
        self._update()

    def read(self, offset: int) -> int:
        registers = self.registers
        if offset == SR and registers[CR2] & EXTERNAL_TRIGGERS:
            self.machine.read_unmodelled(f"{self.name}'s external trigger")
        elif offset == DR and (registers[SR] & EOC or self._request.level):
            self._request.set(False)
            self.machine.changed()
            self.write(SR, ~EOC)
        return registers[offset]

    def write(self, offset: int, value: int) -> None:
        if offset == SR:
            self.registers[SR] &= value
            if self._free_running and not self._converting.running:
                self._converting.start(CONVERSION_S)
        elif offset == CR2:
            self._write_control(value)
        elif offset < JDR1:
            self.registers[offset] = value
        self._update()

    @property
    def _free_running(self) -> bool:
        return self._started and bool(self.registers[CR2] & CONT)

    def _write_control(self, value: int) -> None:
        self.registers[CR2] = value & ~(SWSTART | JSWSTART)
        triggered = value & ADON and value & EXTERNAL_TRIGGERS
        what = f"{self.name}'s external trigger" if triggered else None
        if what != self._request.unmodelled:
            self.machine.set_unmodelled_irq(self._irq.irq, what)
            self._request.set_unmodelled(what)
        if not value & ADON:
            self._converting.cancel()
            self._request.set(False)
            self._started, self._rank = False, 0
            return
        if value & SWSTART:
            self._started = True
            self.registers[SR] |= STRT
            self._converting.start(CONVERSION_S)
        if value & JSWSTART:
            self.registers.update({JDR1 + 4 * rank: HALF_SCALE for rank in range(4)})
            self.registers[SR] |= JSTRT | JEOC

    def _sample(self) -> int:
        channel = field(self.registers[SQR3 - self._rank // 6 * 4], self._rank % 6 * 5, 5)
        counts = INTERNAL_CHANNELS.get(channel, HALF_SCALE)
        return counts << 4 if self.registers[CR2] & ALIGN else counts >> 2 * field(self.registers[CR1], 24, 2)

    def _finish(self) -> None:
        registers = self.registers
        registers[DR] = self._sample()
        length = field(registers[SQR1], 20, 4) + 1 if registers[CR1] & SCAN else 1
        self._rank = (self._rank + 1) % length
        if not self._rank or registers[CR2] & EOCS or registers[CR1] & DISCEN:
            registers[SR] |= EOC
        if self._rank and not registers[CR1] & DISCEN:
            self._converting.start(CONVERSION_S)
        elif self._free_running and (registers[CR2] & DMA or registers[CR1] & EOCIE):
            self._converting.start(FREE_RUNNING_S * length)
        self._request.set(registers[CR2] & DMA)
        self._update()

    def _update(self) -> None:
        status, control = self.registers[SR], self.registers[CR1]
        self._irq.set((status & EOC and control & EOCIE) or (status & JEOC and control & JEOCIE))


class Adc(Peripheral):
    """ADC1, ADC2, ADC3 and their common registers share one block of addresses."""

    def __init__(self, machine: Machine, converters: list[Converter]) -> None:
        super().__init__(machine, "ADC", 0x4001_2000)
        self._converters = converters

    def reset(self) -> None:
        super().reset()
        for converter in self._converters:
            converter.reset()

    def read(self, offset: int) -> int:
        index, register = divmod(offset, CONVERTER_SIZE)
        if index >= len(self._converters):
            return self.registers[offset]
        return self._converters[index].read(register) if self._converters[index].clocked else 0

    def write(self, offset: int, value: int) -> None:
        index, register = divmod(offset, CONVERTER_SIZE)
        if index < len(self._converters) and self._converters[index].clocked:
            self._converters[index].write(register, value)
        elif offset == COMMON_CCR:
            self.registers[offset] = value
            if value & MULTI:
                self.machine.note_unmodelled("the ADCs' dual and triple modes")

    def write_lanes(self, offset: int, bits: int, mask: int) -> None:
        self.write(offset, self.read(offset) & ~mask | bits)
