/* The SHT30's CRC-8: not reflected, and with no final XOR. */
#ifndef SHT30_CRC_H
#define SHT30_CRC_H

#include <stddef.h>
#include <stdint.h>

uint8_t crc8(const uint8_t *data, size_t len);

#endif
