#include "sht30_crc.h"

#define CRC_POLYNOMIAL 0x31u
#define CRC_INITIAL 0xFFu

uint8_t crc8(const uint8_t *data, size_t len)
{
    uint8_t crc = CRC_INITIAL;
    for (size_t i = 0; i < len; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = (uint8_t)((crc << 1) ^ (crc & 0x80u ? CRC_POLYNOMIAL : 0u));
        }
    }
    return crc;
}
