/* Sensirion SHT30 temperature and humidity sensor (datasheet SHT3x-DIS). */
#ifndef SHT30_H
#define SHT30_H

#define SHT30_POWER_UP_MS 2u

typedef enum {
    SHT30_OK,
    SHT30_BUS_ERROR,
    SHT30_CRC_ERROR,
} sht30_status_t;

/* Takes one measurement, in about 18 ms. Unless it returns SHT30_OK, both outputs are left alone. */
sht30_status_t sht30_read_temp_humi(float *temperature_c, float *humidity_percent);

#endif
