MEMORY {
    flash (rx) : ORIGIN = 0x08000000, LENGTH = 64K
    sram (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
    .bss (NOLOAD) : { *(.bss*) . = ALIGN(4); bss_end = .; } > sram
    .data : { *(.data*) } > sram
}
ASSERT(SIZEOF(.data) == 0, "the start-up code copies no initialised data")
