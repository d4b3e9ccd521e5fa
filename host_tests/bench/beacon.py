"""The smallest firmware that can be told from another: it sends its message ten times a second."""

import subprocess
from pathlib import Path

FLASH = 0x0800_0000
MARKER = 0x5AFE_C0DE  # a word of every beacon's flash
FRAME = bytes.fromhex("AA 04 09 C4 0F A0 3B 55")

_SOURCE = r"""
#define REG(address) (*(volatile unsigned *)(address))
void reset(void);
static void tick(void);
__attribute__((section(".isr_vector"), used)) void *const vectors[16] = {(void *)STACK, reset, [15] = tick};
__attribute__((section(".rodata"), used)) const unsigned marker = MARKER;
static const char message[] = MESSAGE;
volatile unsigned ticks, initialised = 7;
EXTRA

static void tick(void)
{
    static volatile unsigned calls;
    calls++;
    ticks++;
    for (const char *next = message; next < message + sizeof message - 1; next++) {
        while (!(REG(0x40004400) & 0x80)) {}
        REG(0x40004404) = *next;
    }
}

void reset(void)
{
    ticks = 0;
    REG(0xE000ED08) = (unsigned)vectors;
    BEFORE
    REG(0x40023830) |= 1;       /* GPIOA's clock */
    REG(0x40023840) |= 1 << 17; /* USART2's */
    REG(0x40020000) |= 2 << 4;  /* PA2 is TX */
    REG(0x40020020) |= 7 << 8;
    REG(0x40004408) = 139;      /* 115200 baud from 16 MHz */
    REG(0x4000440C) = 0x2008;
    REG(0xE000E014) = 1600000 - 1;
    REG(0xE000E018) = 0;
    REG(0xE000E010) = 7;
    for (;;) __asm volatile("wfi");
}
"""

_LINKER_SCRIPT = """
ENTRY(reset)
MEMORY {{ FLASH : ORIGIN = {origin}, LENGTH = 2M  RAM : ORIGIN = 0x20000000, LENGTH = 128K }}
SECTIONS {{
    {first}
    .isr_vector : {{ KEEP(*(.isr_vector)) }} > FLASH
    .text : {{ *(.text* .rodata*) . = ALIGN(4); }} > FLASH
    .data : {{ *(.data*) }} > RAM AT > FLASH
    .bss (NOLOAD) : {{ *(.bss*) }} > RAM
    {last}
}}
"""


def build_beacon(
    path: Path,
    message: bytes = b"beacon\n",
    *,
    origin: int = FLASH,
    stack: int = 0x2002_0000,
    before: str = "",
    extra: str = "",
    first: str = "",
    last: str = "",
    flags: tuple[str, ...] = (),
) -> Path:
    """`before` and `extra` are C, inside and outside the reset handler; `first` and `last` are output sections."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = '"' + "".join(f"\\{byte:03o}" for byte in message) + '"'
    source = _SOURCE.replace("BEFORE", before).replace("EXTRA", extra).replace("MESSAGE", text)
    path.with_suffix(".c").write_text(source)
    path.with_suffix(".ld").write_text(_LINKER_SCRIPT.format(origin=origin, first=first, last=last))
    compile_for_arm(path, f"-DSTACK={stack}", f"-DMARKER={MARKER}", *flags)
    return path


def compile_for_arm(path: Path, *flags: str) -> None:
    """Build `path` from the .c and the .ld file beside it."""
    command = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-O1", "-g", "-nostdlib", *flags]
    subprocess.run([*command, "-T", path.with_suffix(".ld"), path.with_suffix(".c"), "-o", path], check=True)


def convert(elf: Path, suffix: str) -> Path:
    path = elf.with_suffix(suffix)
    kind = "binary" if suffix.lower() == ".bin" else "ihex"
    subprocess.run(["arm-none-eabi-objcopy", "-O", kind, elf, path], check=True)
    return path


def listen(board, duration_s: float, until: bytes | None = None) -> bytes:
    heard = b""
    deadline_s = board.now_s() + duration_s
    while board.now_s() < deadline_s and not (until and until in heard):
        heard += board.port.read(0.1).data
    return heard
