"""Priorities, masks, stacks and sleep, as ARMv7-M specifies them."""

import pytest

from host_tests.simcore.programs import Running
from ralph_hil.sim.peripheral import ResetCause

HANDLERS = """
#define PEND(irqs) do { NVIC_ISPR = irqs; ASM("dsb\\n isb"); } while (0)
void irq0(void) { note(10); IN_IRQ0; note(19); }
void irq1(void) { note(20); }
void irq2(void) { note(30); }
"""


def order(main, in_irq0="", priorities=(0x80, 0x80, 0x80)):
    setup = "".join(f"NVIC_PRIORITY({irq}) = {priority};" for irq, priority in enumerate(priorities))
    source = f"#define IN_IRQ0 {in_irq0}\n{HANDLERS} int main(void) {{ {setup} NVIC_ISER = 7; {main}; }}"
    return Running(source).run().notes


def test_pending_interrupts_go_by_priority_and_then_by_number():
    assert order("PEND(7)", priorities=(0x80, 0x80, 0x40)) == [30, 10, 19, 20]


def test_only_a_higher_priority_nests():
    assert order("PEND(1)", "PEND(6)", priorities=(0x80, 0x40, 0x80)) == [10, 20, 19, 30]


def test_a_subpriority_orders_but_does_not_preempt():
    assert order("AIRCR = 0x05FA0500; PEND(1)", "PEND(6)", priorities=(0x70, 0x60, 0x40)) == [10, 19, 30, 20]


def test_only_four_priority_bits_exist():
    assert order("NVIC_PRIORITY(1) = 0xFF; note(NVIC_PRIORITY(1)); note(NVIC_PRIORITY(0))") == [0xF0, 0x80]


@pytest.mark.parametrize(
    ("mask", "unmask"),
    [
        ('ASM("cpsid i")', 'ASM("cpsie i")'),
        ('ASM("cpsid f")', 'ASM("cpsie f")'),
        ("MSR(primask, 1)", "MSR(primask, 0)"),
        ("MSR(basepri, 0x80)", "MSR(basepri, 0x90)"),
        ("NVIC_ICER = 2", "NVIC_ISER = 2"),
    ],
)
def test_a_masked_interrupt_is_taken_the_moment_it_is_unmasked(mask, unmask):
    busy = "for (volatile int i = 0; i < 500; i++) {}"
    assert order(f"{mask}; PEND(2); {busy} note(1); {unmask}; {mask}; note(2)") == [1, 20, 2]


def test_basepri_lets_higher_priorities_through():
    assert order("MSR(basepri, 0x80); PEND(6); note(1)", priorities=(0, 0x80, 0x70)) == [30, 1]


def test_a_cleared_interrupt_is_not_taken():
    assert order('ASM("cpsid i"); PEND(6); NVIC_ICPR = 2; note(NVIC_ISPR); ASM("cpsie i")') == [4, 30]


def test_a_handler_sees_itself_active():
    assert order("PEND(1)", "note(MRS(ipsr)); note(NVIC_IABR); note(ICSR & 0x9FF)") == [10, 16, 1, 0x810, 19]


def test_nmi_ignores_every_mask():
    source = 'void nmi(void) { note(2); } int main(void) { ASM("cpsid if"); ICSR = 1u << 31; note(MRS(faultmask)); }'
    assert Running(source).run().notes == [2, 1]


def test_a_line_that_stays_high_interrupts_again():
    source = """
        void usart2(void) { note(1); if (note_count == 3) USART2(0xC) &= ~0x80; }
        int main(void) { start_board(); REG(0xE000E104) = 1 << 6; USART2(0xC) |= 0x80; note(2); }"""
    assert Running(source).run().notes == [1, 1, 1, 2]


def test_the_vector_table_can_move_to_ram():
    source = """
        __attribute__((aligned(512))) void *volatile table[20];
        void other(void) { note(7); }
        int main(void) { table[14] = other; VTOR = (uint32_t)table; ICSR = PENDSVSET; }"""
    assert Running(source).run().notes == [7]


def test_svc_from_unprivileged_code_on_the_process_stack():
    source = """
        uint64_t stack[64];
        void sv_call(void) {
            uint32_t *frame = (uint32_t *)MRS(psp);
            note((uint32_t)__builtin_return_address(0));
            note(((uint8_t *)frame[6])[-2]);
            note(MRS(control));
            frame[0] += 1;
        }
        NOINLINE void task(void) {
            register uint32_t r0 __asm__("r0") = 41;
            __asm__ volatile("svc 9" : "+r"(r0));
            note(r0);
            MSR(control, 0);
            note(MRS(control));
            for (;;) {}
        }
        int main(void) { MSR(psp, stack + 64); MSR(control, 3); task(); }"""
    assert Running(source).run().notes == [0xFFFF_FFFD, 9, 1, 42, 3]


def test_an_interrupt_keeps_flags_floats_and_a_misaligned_stack():
    source = """
        void pend_sv(void) {
            note((uint32_t)__builtin_return_address(0));
            note(((uint32_t)__builtin_dwarf_cfa()) & 7);
            ASM("vmov.f32 s0, #9.0\\n vmov.f32 s15, #9.0\\n mov r0, #0\\n msr apsr_nzcvqg, r0\\n vmsr fpscr, r0");
        }
        NAKED int main(void) {
            ASM("vmov.f32 s0, #1.0\\n vmov.f32 s15, #2.0\\n mov r0, #0xC00000\\n vmsr fpscr, r0\\n"
                "sub sp, #4\\n mov r4, sp\\n ldr r0, =0xA80A0000\\n msr apsr_nzcvqg, r0\\n"
                "ldr r0, =0xE000ED04\\n ldr r1, =0x10000000\\n str r1, [r0]\\n"
                "mrs r5, apsr\\n vmov r6, s0\\n vmov r7, s15\\n vmrs r8, fpscr\\n sub r4, sp, r4\\n"
                "ldr r0, =notes + 8\\n stm r0, {r4-r8}\\n b .");
        }"""
    running = Running(source).run()
    seen = [running.word("notes", index) for index in range(7)]
    assert seen == [0xFFFF_FFE9, 0, 0, 0xA80A_0000, 0x3F80_0000, 0x4000_0000, 0xC0_0000]


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ('ASM("wfi"); note(ticks)', [1]),
        ('ASM("cpsid i\\n wfi"); note(ticks); ASM("cpsie i"); note(ticks)', [0, 1]),
        ('MSR(basepri, 0x10); SYSTEM_PRIORITY(15) = 0x20; ASM("wfi"); note(ticks)', []),
        ('ASM("wfe"); note(ticks)', [1]),
        ('ASM("sev\\n wfe"); note(ticks); ASM("wfe"); note(ticks)', [0, 1]),
        ('SCR = 1 << 4; ASM("cpsid i\\n wfe"); note(ticks)', [0]),
        ('ASM("cpsid i\\n wfe"); note(ticks)', []),
        ('ASM("yield\\n wfi.w"); note(ticks)', [1]),
        ('SCR = 1 << 1; ASM("wfi"); note(ticks)', []),
        ('SCR = 1 << 2; ASM("wfi"); note(ticks)', []),
    ],
)
def test_what_ends_a_sleep(main, expected):
    assert Running(f"int main(void) {{ start_board(); {main}; }}").run(0.0035).notes == expected


def test_systick_keeps_its_period_over_a_long_run_and_takes_a_new_reload_at_the_wrap():
    source = """
        void sys_tick(void) { if (++ticks == 1 || ticks > 999) note(CYCCNT); if (ticks == 1000) SYST_LOAD = 83999; }
        int main(void) { start_board(); for (;;) ASM("wfi"); }"""
    first, *later = Running(source).run(1.0019).notes
    assert [round((cycles - first) / 168) for cycles in later] == [999_000, 1_000_000, 1_000_500]


def test_bit_banding_reaches_ram_and_peripherals():
    source = """
        #define BIT(base, address, bit) REG(base + ((uint32_t)(address) & 0xFFFFF) * 32 + (bit) * 4)
        volatile uint32_t word = 0xF0;
        int main(void) {
            start_board();
            BIT(0x22000000, &word, 9) = 1;
            BIT(0x22000000, &word, 4) = 2;
            note(word);
            note(BIT(0x22000000, &word, 5));
            BIT(0x42000000, &GPIOA(0x14), 5) = 1;
            note(GPIOA(0x14));
            note(BIT(0x42000000, &GPIOA(0x10), 5));
        }"""
    assert Running(source).run().notes == [0x2E0, 1, 0x20, 1]


def test_code_runs_from_ram_and_may_be_rewritten_there():
    source = """
        volatile uint16_t code[2];
        int main(void) {
            for (int value = 1; value < 4; value++) {
                code[0] = 0x2000 | value, code[1] = 0x4770;
                ASM("dsb\\n isb");
                note(((int (*)(void))((uint32_t)code | 1))());
            }
        }"""
    assert Running(source).run().notes == [1, 2, 3]


def test_a_first_or_later_access_to_a_page_inside_an_it_block_leaves_later_code_unconditional():
    source = """
        int main(void) {
            start_board();
            for (int round = 0; round < 2; round++) { __asm__ volatile(
                "ldr r0, =0x20010000\\n ldr r1, =0x40000400\\n ldr r3, =0x08080000\\n movs r2, #0\\n"
                "itttt eq\\n streq r2, [r0]\\n ldreq r2, [r1]\\n streq r2, [r3]\\n moveq r2, #5\\n b 1f\\n"
                "1: cmp r2, #0\\n adds r2, #1\\n adds r2, #1\\n adds r2, #1\\n str r2, [r0]"
                ::: "r0", "r1", "r2", "r3", "cc", "memory");
                note(REG(0x20010000));
            }
        }"""
    assert Running(source).run().notes == [8, 8]


def test_a_software_reset_keeps_ram_and_time():
    source = "int main(void) { if (++REG(0x10000000) < 3) AIRCR = 0x05FA0004; AIRCR = 4; note(REG(0x10000000)); }"
    running = Running(source).run()
    assert running.notes == [3]
    assert [cause for _, cause in running.board.resets[-2:]] == [ResetCause.SOFTWARE] * 2
    assert 0 < running.board.resets[-2][0] < running.board.resets[-1][0]
