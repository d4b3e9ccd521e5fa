/* The core's clock, and a millisecond tick with the names that ST's HAL gives it. */
#ifndef CLOCK_H
#define CLOCK_H

#include <stdint.h>

#define HSE_VALUE 8000000u
#define CORE_CLOCK_HZ 168000000u
#define APB1_CLOCK_HZ (CORE_CLOCK_HZ / 4u)

void clock_init(void);

/* Milliseconds since clock_init. It wraps after 49 days, so compare differences only. */
uint32_t HAL_GetTick(void);

/* Waits for at least this long. */
void HAL_Delay(uint32_t duration_ms);

#endif
