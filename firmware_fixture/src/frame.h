/* AA | len | temp_h temp_l | humi_h humi_l | crc8 | 55
 * Values are in hundredths, and the temperature is signed. len and crc8 cover the four value bytes. */
#ifndef FRAME_H
#define FRAME_H

#include <stdint.h>

#define FRAME_SIZE 8u

void frame_pack(uint8_t frame[FRAME_SIZE], float temperature_c, float humidity_percent);

#endif
