#include "unit.h"

#include <string.h>

#include "store/s3/checksum.h"

/* The check value of the CRC catalogues, and the vectors of RFC 3720. */
TEST(test_crc32c_matches_published_values)
{
    assert_string_equal(checksum_crc32c("", 0).text, "AAAAAA==");
    assert_string_equal(checksum_crc32c("123456789", 9).text, "4waSgw==");
    char block[33] = {0};
    assert_string_equal(checksum_crc32c(block + 1, 32).text, "ipE2qg==");
    memset(block, 0xff, sizeof(block));
    assert_string_equal(checksum_crc32c(block, 32).text, "YqirQw==");
}

TEST(test_md5_matches_published_values)
{
    assert_string_equal(checksum_md5(NULL, 0).text, "1B2M2Y8AsgTpgAmY7PhCfg==");
    assert_string_equal(checksum_md5("abc", 3).text, "kAFQmDzST7DWlj99KOF/cg==");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_crc32c_matches_published_values),
        cmocka_unit_test(test_md5_matches_published_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
