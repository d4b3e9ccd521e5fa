"""Serial peripheral interface, as a master with nothing attached (RM0090, chapter 28). A transfer takes no time."""

from typing import ClassVar

from ralph_hil.sim.peripheral import Machine, Peripheral
from ralph_hil.sim.peripherals.base import IrqSource
from ralph_hil.sim.peripherals.dma import Request

CR1, CR2, SR, DR, CRCPR, I2SCFGR, I2SPR = 0x00, 0x04, 0x08, 0x0C, 0x10, 0x1C, 0x20
MSTR, SPE, RXONLY, BIDIOE, BIDIMODE = 1 << 2, 1 << 6, 1 << 10, 1 << 14, 1 << 15
RXDMAEN, TXDMAEN, RXNEIE, TXEIE = 1 << 0, 1 << 1, 1 << 6, 1 << 7
RXNE, TXE = 1 << 0, 1 << 1
I2SE = 1 << 10


class Spi(Peripheral):
    RESET_VALUES: ClassVar = {SR: TXE, CRCPR: 7, I2SPR: 2}

    def __init__(self, machine: Machine, name: str, base: int, irq: IrqSource, tx: Request, rx: Request) -> None:
        super().__init__(machine, name, base)
        self._irq = irq
        self._tx_request, self._rx_request = tx, rx
        self.last_answer_s = -1.0

    def reset(self) -> None:
        super().reset()
        self._update()

    def read(self, offset: int) -> int:
        value = self.registers[offset]
        if offset == SR and self._unmodelled_mode():
            self.machine.read_unmodelled(f"{self.name} as a slave or in I2S mode")
        elif offset == DR and self.registers[SR] & RXNE:
            self.machine.read_unmodelled(f"an answer from a device on {self.name}")
            self.last_answer_s = self.machine.time_s
            self.registers[SR] &= ~RXNE
            self.machine.changed()
            self._update()
        return value

    def write(self, offset: int, value: int) -> None:
        if offset == DR:
            self.registers[SR] |= RXNE if self._is_master else 0
        elif offset != SR:
            self.registers[offset] = value & 0xFFFF
            waiting = f"{self.name} as a slave or in I2S mode" if self._unmodelled_mode() else None
            self.machine.set_unmodelled_irq(self._irq.irq, waiting)
            self._tx_request.set_unmodelled(waiting)
            self._rx_request.set_unmodelled(waiting)
        self._update()

    @property
    def _is_master(self) -> bool:
        return self.registers[CR1] & (SPE | MSTR) == SPE | MSTR

    def _unmodelled_mode(self) -> bool:
        return self.registers[CR1] & (SPE | MSTR) == SPE or bool(self.registers[I2SCFGR] & I2SE)

    def _update(self) -> None:
        registers, control = self.registers, self.registers[CR2]
        if self._is_master and (registers[CR1] & RXONLY or registers[CR1] & (BIDIMODE | BIDIOE) == BIDIMODE):
            registers[SR] |= RXNE  # a master that only receives clocks without pause
        self._rx_request.set(control & RXDMAEN and registers[SR] & RXNE)
        self._tx_request.set(control & TXDMAEN and self._is_master)
        self._irq.set(control & TXEIE or (control & RXNEIE and registers[SR] & RXNE))
