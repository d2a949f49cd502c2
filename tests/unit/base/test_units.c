#include "base/units.h"

#include <errno.h>

#include "base/arith.h"
#include "base/clock.h"
#include "unit.h"

TEST(test_sizes_read_as_people_write_them)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {{"0", 0},         {"4096", 4096},     {"512k", 512 * KIB},  {"4M", 4 * MIB},
                 {"4MB", 4 * MIB}, {"4 MiB", 4 * MIB}, {"1.5g", 1536 * MIB}, {"7B", 7}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t bytes;
        assert_int_equal(parse_size(cases[i].text, &bytes), 0);
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(test_anything_else_is_no_size)
{
    static const char *const cases[] = {"",    "M",  "-1",  "+1",   "1.5",
                                        "1.M", "4X", "4MM", "1,5M", "0x10"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(parse_size(cases[i], &bytes), -EINVAL);
    assert_int_equal(parse_size("99999999999999999999", &bytes), -ERANGE);
    assert_int_equal(parse_size("8192P", &bytes), -ERANGE);
}

TEST(test_a_duration_is_in_seconds_unless_it_says_otherwise)
{
    int64_t time;
    assert_int_equal(parse_duration("0.25", &time), 0);
    assert_int_equal(time, 250 * MILLISECOND);
    assert_int_equal(parse_duration("10ms", &time), 0);
    assert_int_equal(time, 10 * MILLISECOND);
    assert_int_equal(parse_duration("30d", &time), 0);
    assert_int_equal(time, 30 * SECOND * 86400);
    assert_int_equal(parse_duration("1M", &time), -EINVAL);
}

TEST(test_sizes_print_in_their_largest_unit)
{
    assert_string_equal(format_size(512).text, "512 B");
    assert_string_equal(format_size(4 * MIB).text, "4 MiB");
    assert_string_equal(format_size(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(format_size(UINT64_MAX).text, "16.0 EiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sizes_read_as_people_write_them),
        cmocka_unit_test(test_anything_else_is_no_size),
        cmocka_unit_test(test_a_duration_is_in_seconds_unless_it_says_otherwise),
        cmocka_unit_test(test_sizes_print_in_their_largest_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
