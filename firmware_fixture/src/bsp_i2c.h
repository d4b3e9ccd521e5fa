/* A software I2C master at up to 100 kHz: SCL on PB6, SDA on PB7. Addresses have 7 bits. */
#ifndef BSP_I2C_H
#define BSP_I2C_H

#include <stddef.h>
#include <stdint.h>

typedef enum {
    BSP_I2C_OK,
    BSP_I2C_NACK,
    BSP_I2C_TIMEOUT, /* a device held SCL or SDA low */
} bsp_i2c_status_t;

typedef enum {
    BSP_I2C_STOP,
    BSP_I2C_NO_STOP, /* the next transfer begins with a repeated START */
} bsp_i2c_ending_t;

void bsp_i2c_init(void);
bsp_i2c_status_t bsp_i2c_write(uint8_t address, const uint8_t *data, size_t len, bsp_i2c_ending_t ending);
bsp_i2c_status_t bsp_i2c_read(uint8_t address, uint8_t *data, size_t len);

#endif
