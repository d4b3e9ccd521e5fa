"""The CoreSight identification by which a debugger finds the core's parts."""

from collections.abc import Iterator

from ralph_hil.sim.peripheral import Machine, Peripheral

ROM_TABLE_BASE = 0xE00F_F000
ID_OFFSET, MEMTYPE = 0xFD0, 0xFCC
ROM_TABLE_CLASS, GENERIC_CLASS = 0x1, 0xE
ROM_TABLE_ID = 0xA_0411
COMPONENT_IDS = {0xE000_E000: 0x4_000B_B00C, 0xE000_1000: 0x4_003B_B002, 0xE000_2000: 0x4_002B_B003}  # SCS, DWT, FPB
PRESENT = 3


class ReadOnly(Peripheral):
    def write(self, offset: int, value: int) -> None:
        pass


class RomTable(ReadOnly):
    SIZE = 0x1000

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine, "ROM table", ROM_TABLE_BASE)
        for index, base in enumerate(COMPONENT_IDS):
            self.registers[4 * index] = (base - ROM_TABLE_BASE) % (1 << 32) | PRESENT
        self.registers[MEMTYPE] = 1


class Identification(ReadOnly):
    """The last twelve words of a component, one byte in each: PIDR4 to 7, PIDR0 to 3, CIDR0 to 3."""

    SIZE = 0x30

    def __init__(self, machine: Machine, component_base: int, component_class: int, peripheral_id: int) -> None:
        super().__init__(machine, "CoreSight identification", component_base + ID_OFFSET)
        pidr = peripheral_id.to_bytes(8, "little")
        for index, byte in enumerate((*pidr[4:], *pidr[:4], 0x0D, component_class << 4, 0x05, 0xB1)):
            self.registers[4 * index] = byte


def coresight_tables(machine: Machine) -> Iterator[Peripheral]:
    yield RomTable(machine)
    yield Identification(machine, ROM_TABLE_BASE, ROM_TABLE_CLASS, ROM_TABLE_ID)
    for base, peripheral_id in COMPONENT_IDS.items():
        yield Identification(machine, base, GENERIC_CLASS, peripheral_id)
