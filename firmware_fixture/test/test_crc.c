#include "check.h"
#include "sht30_crc.h"

int main(void)
{
    const uint8_t datasheet_example[] = {0xBE, 0xEF};
    const uint8_t zeros[] = {0x00, 0x00};

    CHECK(crc8(datasheet_example, sizeof datasheet_example) == 0x92);
    CHECK(crc8(zeros, sizeof zeros) == 0x81);
    CHECK(crc8(zeros, 0) == 0xFF);
    CHECK(crc8((const uint8_t *)"123456789", 9) == 0xF7);
    return check_result();
}
