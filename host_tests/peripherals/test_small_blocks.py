import pytest

from host_tests.peripherals.rig import RCC_AHB1ENR, RCC_AHB2ENR, RCC_APB2ENR, SRAM, Rig

GPIOA, GPIOD, EXTI = 0x4002_0000, 0x4002_0C00, 0x4001_3C00
PUPDR, IDR, ODR, BSRR, LCKR = 0x0C, 0x10, 0x14, 0x18, 0x1C
FLASH_KEYR, FLASH_SR, FLASH_CR, SECTOR_5 = 0x4002_3C04, 0x4002_3C0C, 0x4002_3C10, 0x0802_0000
KEYS = (0x4567_0123, 0xCDEF_89AB)


@pytest.fixture
def rig():
    return Rig()


def test_a_port_ignores_writes_until_it_is_clocked(rig):
    rig[GPIOD], rig[GPIOD + ODR] = 1 << 24, 1 << 12
    assert not rig.pins["PD12"].level
    rig.set_pin("PD12", 1)
    rig[GPIOD + BSRR] = 1 << 12 | 1 << 28  # set wins
    assert rig.pins["PD12"].level
    rig.chip.write(GPIOD + BSRR + 2, 2, 1 << 12)  # the standard library's BSRRH
    assert not rig.pins["PD12"].level


def test_inputs_follow_pull_ups_and_the_outside(rig):
    rig[RCC_AHB1ENR] = 1
    assert (rig[GPIOA], rig[GPIOA + IDR]) == (0xA800_0000, 0xA000)
    rig[GPIOA + PUPDR] = 0b0101
    rig.pins["PA1"].pull(False)
    assert rig[GPIOA + IDR] == 1


def test_locked_pins_keep_their_mode(rig):
    rig.set_pin("PD1", 1)
    rig[GPIOD + LCKR], rig[GPIOD + LCKR], rig[GPIOD + LCKR] = 0x10002, 2, 0x10002
    rig[GPIOD] = 0b10
    assert rig[GPIOD] == 0b0110


@pytest.mark.parametrize(("syscfg_clock", "pin"), [(1 << 14, "PD5"), (0, "PA5")])
def test_exti_takes_the_chosen_edge_of_the_chosen_port(rig, syscfg_clock, pin):
    rig[RCC_APB2ENR], rig[0x4001_380C] = syscfg_clock, 3 << 4
    rig[EXTI] = rig[EXTI + 0x0C] = 1 << 5
    rig.pins[pin].pull(True)
    assert not rig.is_pending(23)
    rig.pins[pin].pull(False)
    assert rig.is_pending(23) and rig[EXTI + 0x14] == 1 << 5
    rig[EXTI + 0x14] = 1 << 5
    assert rig[EXTI + 0x14] == 0


def test_firmware_erases_and_programs_its_own_flash():
    rig = Rig(f"""
        int main(void) {{
            REG({FLASH_KEYR}) = {KEYS[0]}, REG({FLASH_KEYR}) = {KEYS[1]};
            REG({FLASH_CR}) = 0x201, REG({SECTOR_5}) = 0xF0, REG({SECTOR_5}) = 0x3C;
            put(REG({SECTOR_5}));
            REG({FLASH_CR}) = 0x1022A;
            while (REG({FLASH_SR}) >> 16) {{}}
            put(REG({SECTOR_5}));
        }}""")
    assert rig.received(0.9) == b"\x30"
    assert rig.received(0.2) == b"\xff"


@pytest.mark.parametrize(
    ("keys", "control", "error"), [((), 0x201, 0x80), ((1, *KEYS), 0x201, 0x80), (KEYS, 0x200, 0x80), (KEYS, 1, 0x40)]
)
def test_flash_refuses_a_store_when_locked_or_set_to_another_width(rig, keys, control, error):
    for key in keys:
        rig[FLASH_KEYR] = key
    rig[FLASH_CR], rig[SECTOR_5] = control, 0
    assert (rig[SECTOR_5], rig[FLASH_SR]) == (0xFFFF_FFFF, error)


def test_the_chip_says_what_it_is(rig):
    assert rig[0xE004_2000] & 0xFFF == 0x413
    assert rig.chip.read(0x1FFF_7A22, 2) == 1024
    assert rig[0x1FFF_7A10] not in (0, 0xFFFF_FFFF)


def test_the_crc_unit_gives_crc_32_mpeg_2(rig):
    rig[RCC_AHB1ENR], rig[0x4002_3000] = 1 << 12, 0x1234_5678
    assert rig[0x4002_3000] == 0xDF8A_8A2B
    rig[0x4002_3008] = 1
    assert rig[0x4002_3000] == 0xFFFF_FFFF


def test_itm_takes_characters_once_enabled(rig):
    rig.chip.write(0xE000_0000, 1, ord("?"))
    rig[0xE000_0E80] = rig[0xE000_0E00] = 1
    assert rig[0xE000_0000] == 1
    rig.chip.write(0xE000_0000, 1, ord("!"))
    assert rig.itm_output == b"!"


def test_the_rng_needs_the_pll(rig):
    rig[RCC_AHB2ENR], rig[0x5006_0800] = 1 << 6, 4
    assert not rig[0x5006_0804] & 1
    rig.start_pll()
    assert rig[0x5006_0804] == 1 and rig[0x5006_0808] != rig[0x5006_0808]


def test_an_spi_transfer_ends(rig):
    rig[RCC_APB2ENR], rig[0x4001_3000], rig[0x4001_300C] = 1 << 12, 0x344, 0x9F
    assert (rig[0x4001_3008], rig[0x4001_300C], rig[0x4001_3008]) == (3, 0, 2)


def test_an_adc_scan_reaches_memory_by_dma(rig):
    adc, stream = 0x4001_2000, 0x4002_6410
    rig[RCC_APB2ENR], rig[RCC_AHB1ENR] = 1 << 8, 1 << 22
    rig[stream + 4], rig[stream + 8], rig[stream + 12], rig[stream] = 2, adc + 0x4C, SRAM, 0x2C01
    rig[adc + 4], rig[adc + 0x2C], rig[adc + 0x34] = 0x100, 1 << 20, 17 << 5 | 1
    rig[adc + 8] = 1 << 30 | 0x101
    rig.run(0.001)
    assert rig[SRAM] == 1502 << 16 | 2048


@pytest.mark.parametrize(("stream", "copies"), [(0x4002_6410, True), (0x4002_6010, False)])
def test_only_dma2_copies_memory(rig, stream, copies):
    rig[RCC_AHB1ENR] = 3 << 21
    rig[stream + 4], rig[stream + 8], rig[stream + 12], rig[stream] = 2, 0x0800_0000, SRAM, 0x5681
    assert (rig[SRAM + 4] == rig[0x0800_0004]) == copies


def test_a_stray_store_leaves_locked_flash_alone():
    assert Rig(f"int main(void) {{ REG({SECTOR_5}) = 0; put(REG({SECTOR_5})); }}").received() == b"\xff"
