"""What the factory leaves in system memory: the device's signature (RM0090, chapter 39), and calibration."""

import struct

SYSTEM_MEMORY = 0x1FFF_0000

# ADC readings at 3.3 V.
VREFINT_COUNTS = 1502
TEMPERATURE_30_C_COUNTS = 959
TEMPERATURE_110_C_COUNTS = 1207

CONTENTS = {
    0x1FFF_7A10: struct.pack("<HHB7s", 0x2B, 0x1E, 7, b"VIRTUAL"),  # unique id: place on the wafer, wafer, lot
    0x1FFF_7A22: struct.pack("<H", 1024),  # flash size in KiB
    0x1FFF_7A2A: struct.pack("<HHH", VREFINT_COUNTS, TEMPERATURE_30_C_COUNTS, TEMPERATURE_110_C_COUNTS),
    0x1FFF_C000: struct.pack("<HHHH", 0xAAEF, 0x5510, 0xAAEF, 0x5510),  # option bytes: no read protection
}


def write_signature(system_memory: bytearray) -> None:
    for address, data in CONTENTS.items():
        start = address - SYSTEM_MEMORY
        system_memory[start : start + len(data)] = data
