/* I2C1 on PB6/PB7, with each of RM0090's ways to end a read. */
#define CR1 REG(0x40005400)
#define CR2 REG(0x40005404)
#define DR REG(0x40005410)
#define SR1 REG(0x40005414)
#define SR2 REG(0x40005418)

enum { START = 1 << 8, STOP = 1 << 9, ACK = 1 << 10, POS = 1 << 11 };
enum { SB = 1, ADDR = 2, BTF = 4, RXNE = 0x40, TXE = 0x80, AF = 0x400 };

static void i2c_init(int scl, int sda, int open_drain, int ccr)
{
    set_pin('B', scl, ALTERNATE, 4, open_drain);
    set_pin('B', sda, ALTERNATE, 4, open_drain);
    RCC_APB1ENR |= 1u << 21;
    CR2 = 16;
    REG(0x4000541C) = ccr;
    CR1 = 1;
}

static void await(uint32_t flag) { while (!(SR1 & flag)) {} }

/* Leaves ADDR set. After a NACK it prints N and ends the program. */
static void address(int byte)
{
    CR1 |= START | ACK;
    await(SB);
    DR = byte;
    await(ADDR | AF);
    if (SR1 & AF) {
        CR1 |= STOP;
        put('N');
        for (;;) __asm__("wfi");
    }
}

static void command(int code)
{
    address(0x88);
    SR2;
    DR = code >> 8;
    await(TXE);
    DR = code & 0xFF;
    await(BTF);
}

static void read_one(void)
{
    address(0x89);
    CR1 &= ~ACK;
    SR2;
    CR1 |= STOP;
    await(RXNE);
    put(DR);
}

static void read_two(void)
{
    address(0x89);
    CR1 = (CR1 & ~ACK) | POS;
    SR2;
    await(BTF);
    CR1 = (CR1 & ~POS) | STOP;
    put(DR), put(DR);
}

static void read_many(int count)
{
    address(0x89);
    SR2;
    for (; count > 3; count--) await(RXNE), put(DR);
    await(BTF);
    CR1 &= ~ACK;
    put(DR);
    await(BTF);
    CR1 |= STOP;
    put(DR), put(DR);
}

/* Sends STOP only after the last byte has been taken, by when another is on its way. */
static void read_with_late_stop(int count)
{
    address(0x89);
    SR2;
    for (; count; count--) {
        if (count == 1) CR1 &= ~ACK;
        await(RXNE);
        put(DR);
    }
    CR1 |= STOP;
}
