/* USART2, 8N1: TX on PA2, RX on PA3. */
#ifndef UART_H
#define UART_H

#include <stddef.h>
#include <stdint.h>

#define UART_BAUD 115200u

void uart_init(void);

/* Returns once the last byte is queued: 87 us for each. */
void uart_write(const uint8_t *data, size_t len);

#endif
