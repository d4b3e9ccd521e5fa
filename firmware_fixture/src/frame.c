#include "frame.h"

#include "sht30_crc.h"

#define FRAME_HEADER 0xAAu
#define FRAME_TRAILER 0x55u
#define PAYLOAD_SIZE 4u

static int32_t to_hundredths(float value)
{
    return (int32_t)(value * 100.0f + (value < 0.0f ? -0.5f : 0.5f));
}

static void put_word(uint8_t *bytes, uint16_t word)
{
    bytes[0] = (uint8_t)(word >> 8);
    bytes[1] = (uint8_t)word;
}

void frame_pack(uint8_t frame[FRAME_SIZE], float temperature_c, float humidity_percent)
{
    frame[0] = FRAME_HEADER;
    frame[1] = PAYLOAD_SIZE;
    put_word(&frame[2], (uint16_t)to_hundredths(temperature_c));
    put_word(&frame[4], (uint16_t)to_hundredths(humidity_percent));
    frame[6] = crc8(&frame[2], PAYLOAD_SIZE);
    frame[7] = FRAME_TRAILER;
}
