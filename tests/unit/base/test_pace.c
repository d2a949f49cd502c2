#include "unit.h"

#include "base/arith.h"
#include "base/pace.h"

#define RATE (100 * MIB)

/* The MiB that go in the two seconds from `start`, when every wake-up is `late`. */
static unsigned count_sent(int64_t due, int64_t start, int64_t late)
{
    unsigned sent = 0;
    for (int64_t now = start; now < start + 2 * SECOND; sent++) {
        due = pace_next(due, now, MIB, RATE);
        now = due > now ? due + late : now;
    }
    return sent;
}

TEST(test_work_goes_at_the_rate)
{
    assert_int_equal(count_sent(SECOND, SECOND, 0), 200);
}

TEST(test_late_wake_ups_are_made_up_for)
{
    assert_in_range(count_sent(SECOND, SECOND, 30 * MILLISECOND), 196, 200);
}

TEST(test_a_long_rest_earns_only_a_short_burst)
{
    assert_in_range(count_sent(SECOND, 3600 * SECOND, 0), 200, 206);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_work_goes_at_the_rate),
        cmocka_unit_test(test_late_wake_ups_are_made_up_for),
        cmocka_unit_test(test_a_long_rest_earns_only_a_short_burst),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
