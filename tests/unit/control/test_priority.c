#include "unit.h"

#include "control/priority.h"

/* The kernel's weights are 1024 at nice 0, 526 at 3, 272 at 6, 110 at 10 and 15 at 19. */
TEST(test_nice_value_has_the_nearest_weight)
{
    assert_int_equal(nice_for_weight(100), 0);
    assert_int_equal(nice_for_weight(50), 3);
    assert_int_equal(nice_for_weight(25), 6);
    assert_int_equal(nice_for_weight(10), 10);
    assert_int_equal(nice_for_weight(1), 19);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_nice_value_has_the_nearest_weight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
