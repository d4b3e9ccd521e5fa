"""A stand-in for another chip on the sensor's bus, such as a display or a small EEPROM."""

from ralph_hil.sim.devices.i2c_device import I2cDevice


class RegisterFile(I2cDevice):
    """256 bytes, zero at first. A write's first byte says where the next ones are written or read."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.memory = bytearray(256)
        self._position = 0
        self._wants_position = False

    def start(self, reading: bool) -> bool:
        self._wants_position = not reading
        return True

    def write(self, byte: int) -> bool:
        if self._wants_position:
            self._position, self._wants_position = byte, False
        else:
            self.memory[self._advance()] = byte
        return True

    def read(self) -> int:
        return self.memory[self._advance()]

    def _advance(self) -> int:
        position, self._position = self._position, (self._position + 1) % len(self.memory)
        return position
