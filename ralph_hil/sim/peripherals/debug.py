"""The debug support that is ST's own or that firmware prints through: DBGMCU and ITM (RM0090, chapter 38)."""

from typing import ClassVar

from ralph_hil.sim.peripheral import Machine, Peripheral, Timer

IDCODE, APB1_FZ = 0x00, 0x08
STM32F407_REVISION_2 = 0x1007_6413
DBG_WWDG_STOP, DBG_IWDG_STOP = 1 << 11, 1 << 12

STIMULUS_END, TER, TCR = 0x80, 0xE00, 0xE80
FIFO_READY = ITMENA = 1
ITM_BYTES_KEPT = 4096


class Dbgmcu(Peripheral):
    """Only a power-on reset clears it."""

    RESET_VALUES: ClassVar = {IDCODE: STM32F407_REVISION_2}

    def __init__(self, machine: Machine, wwdg: Timer, iwdg: Timer) -> None:
        super().__init__(machine, "DBGMCU", 0xE004_2000)
        self._frozen_by = {DBG_WWDG_STOP: wwdg, DBG_IWDG_STOP: iwdg}

    def write(self, offset: int, value: int) -> None:
        if offset != IDCODE:
            self.registers[offset] = value
        for bit, countdown in self._frozen_by.items():
            countdown.pauses_when_halted = bool(self.registers[APB1_FZ] & bit)


class Itm(Peripheral):
    """Always ready. `output` holds the last bytes written to stimulus port 0 while it was enabled."""

    SIZE = 0x1000

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine, "ITM", 0xE000_0000)
        self.output = bytearray()

    def read(self, offset: int) -> int:
        return FIFO_READY if offset < STIMULUS_END else self.registers[offset]

    def write(self, offset: int, value: int) -> None:
        self.write_lanes(offset, value, 0xFFFF_FFFF)

    def write_lanes(self, offset: int, bits: int, mask: int) -> None:
        if offset >= STIMULUS_END:
            self.registers[offset] = self.registers[offset] & ~mask | bits
        elif offset == 0 and self.registers[TCR] & ITMENA and self.registers[TER] & 1:
            self.output += bits.to_bytes(4, "little")[: mask.bit_length() // 8]
            del self.output[:-ITM_BYTES_KEPT]
