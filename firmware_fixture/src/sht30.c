#include "sht30.h"

#include "bsp_i2c.h"
#include "clock.h"
#include "sht30_crc.h"

#define SHT30_ADDRESS 0x44u
#define SINGLE_SHOT 0x2C06u /* high repeatability, with clock stretching */
#define MEASUREMENT_MS 16u
#define RAW_FULL_SCALE 65535.0f

/* The reply is two words, each with its high byte first and followed by its CRC. */
enum { TEMPERATURE_AT = 0, HUMIDITY_AT = 3, REPLY_SIZE = 6 };

static bsp_i2c_status_t send_command(uint16_t command)
{
    const uint8_t bytes[] = {(uint8_t)(command >> 8), (uint8_t)command};
    return bsp_i2c_write(SHT30_ADDRESS, bytes, sizeof bytes, BSP_I2C_STOP);
}

static int is_intact(const uint8_t *word)
{
    return crc8(word, 2) == word[2];
}

static float fraction_of_scale(const uint8_t *word)
{
    return (float)(word[0] << 8 | word[1]) / RAW_FULL_SCALE;
}

sht30_status_t sht30_read_temp_humi(float *temperature_c, float *humidity_percent)
{
    uint8_t reply[REPLY_SIZE];

    if (send_command(SINGLE_SHOT) != BSP_I2C_OK) {
        return SHT30_BUS_ERROR;
    }
    HAL_Delay(MEASUREMENT_MS);
    if (bsp_i2c_read(SHT30_ADDRESS, reply, sizeof reply) != BSP_I2C_OK) {
        return SHT30_BUS_ERROR;
    }
    if (!is_intact(&reply[TEMPERATURE_AT]) || !is_intact(&reply[HUMIDITY_AT])) {
        return SHT30_CRC_ERROR;
    }

    *temperature_c = -45.0f + 175.0f * fraction_of_scale(&reply[TEMPERATURE_AT]);
    *humidity_percent = 100.0f * fraction_of_scale(&reply[HUMIDITY_AT]);
    return SHT30_OK;
}
