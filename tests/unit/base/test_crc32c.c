#include "unit.h"

#include <string.h>

#include "base/crc32c.h"

enum {
    SIZE = 70001
};

static uint32_t by_definition(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t bit = 0; bit < 8 * size; bit++)
        crc = (crc ^ bytes[bit / 8] >> bit % 8) & 1 ? crc >> 1 ^ 0x82f63b78 : crc >> 1;
    return ~crc;
}

static void fill(uint8_t *bytes)
{
    for (uint32_t at = 0; at < SIZE; at++)
        bytes[at] = (uint8_t)(at * at * 2654435761U >> 24);
}

TEST(test_check_value)
{
    assert_int_equal(crc32c(0, "123456789", 9), 0xe3069283);
    assert_int_equal(crc32c(crc32c(0, "1234", 4), "56789", 5), 0xe3069283);
}

TEST(test_every_length_and_alignment_follows_the_definition)
{
    uint8_t bytes[SIZE];
    fill(bytes);
    for (size_t step = 0; step < 50; step++) {
        assert_int_equal(crc32c(0, bytes + 3, step), by_definition(bytes + 3, step));
        assert_int_equal(crc32c(0, bytes + step, SIZE - step),
                         by_definition(bytes + step, SIZE - step));
    }
}

TEST(test_shares_add_up_in_any_order_and_holes_need_none)
{
    uint8_t bytes[SIZE];
    fill(bytes);
    memset(bytes + 100, 0, 900);
    uint32_t shares = crc32c_share(bytes + 1000, SIZE - 1000, 0);
    shares ^= crc32c_share(bytes, 100, SIZE - 100);
    assert_int_equal(crc32c_of_shares(shares, SIZE), by_definition(bytes, SIZE));
    assert_int_equal(crc32c_of_shares(0, 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_check_value),
        cmocka_unit_test(test_every_length_and_alignment_follows_the_definition),
        cmocka_unit_test(test_shares_add_up_in_any_order_and_holes_need_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
