/* Start-up, pins and USART2 for the peripherals' test programs. They run on the 16 MHz HSI. */
#include <stdint.h>

#define REG(address) (*(volatile uint32_t *)(address))
#define RCC_AHB1ENR REG(0x40023830)
#define RCC_AHB2ENR REG(0x40023834)
#define RCC_APB1ENR REG(0x40023840)
#define RCC_APB2ENR REG(0x40023844)
#define GPIO(port, offset) REG(0x40020000 + 0x400 * ((port) - 'A') + (offset))
#define USART2_SR REG(0x40004400)
#define USART2_DR REG(0x40004404)
#define USART2_CR1 REG(0x4000440C)
#define USART2_CR3 REG(0x40004414)

enum { OUTPUT = 1, ALTERNATE = 2 };

static volatile uint32_t milliseconds;

static void enable_irq(int irq) { REG(0xE000E100 + irq / 32 * 4) = 1u << irq % 32; }

static void set_pin(char port, int pin, int mode, int function, int open_drain)
{
    RCC_AHB1ENR |= 1u << (port - 'A');
    GPIO(port, 0x14) |= 1u << pin;
    GPIO(port, 0x04) |= open_drain << pin;
    GPIO(port, 0x20 + pin / 8 * 4) |= function << pin % 8 * 4;
    GPIO(port, 0x00) |= mode << 2 * pin;
}

static void put(uint8_t byte)
{
    while (!(USART2_SR & 0x80)) {}
    USART2_DR = byte;
}

static void tick(void) { milliseconds++; }

static void sleep_ms(uint32_t duration)
{
    REG(0xE000E014) = 15999;
    REG(0xE000E018) = 0;
    REG(0xE000E010) = 7;
    for (uint32_t start = milliseconds; milliseconds - start < duration;) __asm__("wfi");
    REG(0xE000E010) = 0;
}

int main(void);
__attribute__((weak)) void interrupt(void);
static void fault(void) { for (;;) {} }

void reset(void)
{
    extern uint32_t bss_end;
    for (volatile uint32_t *word = (uint32_t *)0x20000000; word < &bss_end; word++) *word = 0;
    set_pin('A', 2, ALTERNATE, 7, 0);
    set_pin('A', 3, ALTERNATE, 7, 0);
    RCC_APB1ENR |= 1u << 17;
    REG(0x40004408) = 139;
    USART2_CR1 = 0x200C;
    main();
    for (;;) __asm__("wfi");
}

__attribute__((section(".vectors"), used)) static void (*const vectors[98])(void) = {
    (void (*)(void))0x20020000, reset, [2 ... 14] = fault, [15] = tick, [16 ... 97] = interrupt,
};
