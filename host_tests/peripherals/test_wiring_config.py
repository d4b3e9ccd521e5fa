import pytest

from ralph_hil.config.project import parse_project
from ralph_hil.errors import UsageError


def board(keys, root):
    text = f"firmware: {{build: make, image: a.elf}}\nboards:\n  sim: {{virtual: stm32f407vg, {keys}}}\n"
    return parse_project(text.encode(), root).board("sim")


@pytest.mark.parametrize(
    ("written", "wiring"),
    [
        ("usart1", ("USART1", "PA9", "PA10")),
        ("UART3", ("USART3", "PB10", "PB11")),
        ("pd8", ("USART3", "PD8", "PD9")),
        ("{name: UART4, tx: PC10, rx: PA1}", ("UART4", "PC10", "PA1")),
    ],
)
def test_a_uart_is_named_or_found_from_its_pin(tmp_path, written, wiring):
    uart = board(f"uart: {written}", tmp_path).uart
    assert (uart.name, uart.tx, uart.rx) == wiring


@pytest.mark.parametrize(
    ("keys", "remedy"),
    [
        ("uart: USART9", "USART"),
        ("uart: PA5", "USART2: PA2, PD5"),
        ("uart: {name: USART1, rx: PA3}", "PA10 or PB7"),
        ("uart: PB6", "Move one"),
        ("sensor: {scl: B6}", "like PB6"),
        ("sensor: {scl: PB7}", "its own pin"),
        ("sensor: {address: 0x88}", "not shifted"),
        ("crystal: 8", "like 8MHz"),
        ("i2c_devices: [0x44]", "Leave it out"),
    ],
)
def test_impossible_wiring_is_refused_with_a_remedy(tmp_path, keys, remedy):
    with pytest.raises(UsageError, match=r"boards\.yaml:3") as refusal:
        board(keys, tmp_path)
    assert remedy in str(refusal.value)
