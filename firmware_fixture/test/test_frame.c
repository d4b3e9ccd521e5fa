#include <string.h>

#include "check.h"
#include "frame.h"

static int packs_as(float temperature_c, float humidity_percent, const char *expected)
{
    uint8_t frame[FRAME_SIZE];
    frame_pack(frame, temperature_c, humidity_percent);
    return memcmp(frame, expected, FRAME_SIZE) == 0;
}

int main(void)
{
    CHECK(packs_as(25.0f, 40.0f, "\xAA\x04\x09\xC4\x0F\xA0\x3B\x55"));
    CHECK(packs_as(-5.0f, 40.0f, "\xAA\x04\xFE\x0C\x0F\xA0\x85\x55"));
    return check_result();
}
