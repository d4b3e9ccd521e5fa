"""CRC calculation unit (RM0090, chapter 4)."""

from collections.abc import Callable
from typing import ClassVar

import crcmod

from ralph_hil.sim.peripheral import WORD_MASK, Peripheral

DR, IDR, CR = 0x00, 0x04, 0x08
RESET = 1 << 0

_crc32: Callable[[bytes, int], int] = crcmod.mkCrcFun(0x1_04C1_1DB7, initCrc=WORD_MASK, rev=False, xorOut=0)


class Crc(Peripheral):
    RESET_VALUES: ClassVar = {DR: WORD_MASK}

    def write(self, offset: int, value: int) -> None:
        if offset == DR:
            self.registers[DR] = _crc32(value.to_bytes(4, "big"), self.registers[DR])
        elif offset == IDR:
            self.registers[IDR] = value & 0xFF
        elif offset == CR and value & RESET:
            self.registers[DR] = WORD_MASK
