/* An I2C master on plain pins. Each macro is one way to get it wrong. */
#ifndef SCL
#define SCL 6
#endif
#ifndef SDA
#define SDA 7
#endif
#ifndef ADDRESS
#define ADDRESS 0x88
#endif
#ifndef SDA_OPEN_DRAIN
#define SDA_OPEN_DRAIN 1
#endif
#ifndef SCL_OPEN_DRAIN
#define SCL_OPEN_DRAIN 1
#endif
#ifndef WAITS_FOR_SCL
#define WAITS_FOR_SCL 1
#endif
#ifndef PAUSE
#define PAUSE 10
#endif

static inline void drive(int pin, int level)
{
    GPIO('B', 0x18) = 1u << (level ? pin : pin + 16);
#if PAUSE
    for (volatile int pass = 0; pass < PAUSE; pass++) {}
#endif
}

static inline int clock_bit(int bit)
{
    drive(SDA, bit);
    drive(SCL, 1);
    while (WAITS_FOR_SCL && !(GPIO('B', 0x10) >> SCL & 1)) {}
    bit = GPIO('B', 0x10) >> SDA & 1;
    drive(SCL, 0);
    return bit;
}

static int clock_byte(int byte)
{
    int seen = 0;
    for (int bit = 7; bit >= 0; bit--) seen = seen << 1 | clock_bit(byte >> bit & 1);
    return seen;
}

static int send(int byte)
{
    clock_byte(byte);
    return !clock_bit(1);
}

static int start(int address_byte)
{
    drive(SDA, 1), drive(SCL, 1), drive(SDA, 0), drive(SCL, 0);
    return send(address_byte);
}

static void stop(void) { drive(SDA, 0), drive(SCL, 1), drive(SDA, 1); }

/* Prints the six bytes, or N after a NACK. */
static void measure(int command, int wait_ms)
{
    set_pin('B', SCL, OUTPUT, 0, SCL_OPEN_DRAIN);
    set_pin('B', SDA, OUTPUT, 0, SDA_OPEN_DRAIN);
    int acknowledged = start(ADDRESS) && send(command >> 8) && send(command & 0xFF);
    if (wait_ms) stop(), sleep_ms(wait_ms);
    if (acknowledged && start(ADDRESS | 1)) {
        for (int left = 5; left >= 0; left--) put(clock_byte(0xFF)), clock_bit(!left);
    } else {
        put('N');
    }
    stop();
}
