#include "mirror/numbering.h"

#include "unit.h"

static uint64_t number(struct numbering *numbering, uint64_t space, uint64_t inode)
{
    assert_true(numbering_map(numbering, space, &inode));
    return inode;
}

TEST(test_numbers_are_those_that_backups_have_stored)
{
    struct numbering *numbering = numbering_create();
    assert_int_equal(number(numbering, 0, 12), 12);
    assert_int_equal(number(numbering, numbering_space_at("wal"), 12), 0xec4ec1990000000c);
    assert_int_equal(number(numbering, numbering_space_at("wal"), 12 + (UINT64_C(1) << 40)),
                     0x880b9e5a0000000c);
    numbering_destroy(numbering);
}

TEST(test_two_file_systems_never_get_the_same_number)
{
    /* Paths whose tags are the same, found by trying. */
    struct numbering *numbering = numbering_create();
    uint64_t first = number(numbering, numbering_space_at("s11599"), 2);
    uint64_t second = 2;
    assert_false(numbering_map(numbering, numbering_space_at("s62513"), &second));
    assert_int_equal(first, second);
    numbering_destroy(numbering);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_are_those_that_backups_have_stored),
        cmocka_unit_test(test_two_file_systems_never_get_the_same_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
