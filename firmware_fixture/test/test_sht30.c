/* The driver, against stand-ins for the bus and the clock. */
#include <math.h>
#include <string.h>

#include "bsp_i2c.h"
#include "check.h"
#include "clock.h"
#include "sht30.h"

#define GOOD_REPLY "\x66\x66\x93\xBE\xEF\x92"

static const char *reply; /* NULL when the sensor is unplugged */
static unsigned command, waited_ms, waited_before_read_ms;
static float temperature_c, humidity_percent;

bsp_i2c_status_t bsp_i2c_write(uint8_t address, const uint8_t *data, size_t len, bsp_i2c_ending_t ending)
{
    (void)ending;
    if (address != 0x44 || len != 2 || reply == NULL) {
        return BSP_I2C_NACK;
    }
    command = (unsigned)(data[0] << 8 | data[1]);
    waited_ms = 0;
    return BSP_I2C_OK;
}

bsp_i2c_status_t bsp_i2c_read(uint8_t address, uint8_t *data, size_t len)
{
    if (address != 0x44 || len != 6 || reply == NULL) {
        return BSP_I2C_NACK;
    }
    waited_before_read_ms = waited_ms;
    memcpy(data, reply, len);
    return BSP_I2C_OK;
}

void HAL_Delay(uint32_t duration_ms)
{
    waited_ms += duration_ms;
}

static sht30_status_t measure(const char *sensor_reply)
{
    reply = sensor_reply;
    return sht30_read_temp_humi(&temperature_c, &humidity_percent);
}

int main(void)
{
    CHECK(measure(GOOD_REPLY) == SHT30_OK);
    CHECK(command == 0x2C06);
    CHECK(waited_before_read_ms >= 15);
    CHECK(fabsf(temperature_c - 25.0f) < 0.01f);
    CHECK(fabsf(humidity_percent - 74.58f) < 0.01f);

    CHECK(measure("\x66\x67\x93\xBE\xEF\x92") == SHT30_CRC_ERROR);
    CHECK(measure("\x66\x66\x93\xBE\xEE\x92") == SHT30_CRC_ERROR);
    CHECK(measure(NULL) == SHT30_BUS_ERROR);
    return check_result();
}
