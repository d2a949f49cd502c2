#include "unit.h"

#include "postgres/label.h"

#define START "START WAL LOCATION: 1A/F0000028 (file 000000030000001A000000F0)\n"
#define CHECKPOINT "CHECKPOINT LOCATION: 1A/F0000060\nLABEL: START TIMELINE: 9\n"

TEST(test_label_gives_its_start_checkpoint_and_timeline)
{
    struct label label;
    assert_true(label_parse(START CHECKPOINT "START TIMELINE: 3\n", &label));
    assert_string_equal(lsn_format(label.start).text, "1A/F0000028");
    assert_int_equal(label.checkpoint, 0x1af0000060);
    assert_int_equal(label.timeline, 3);
    assert_false(label_parse(START CHECKPOINT, &label));
    assert_false(label_parse(START "START TIMELINE: 3", &label));
}

TEST(test_malformed_positions_are_refused)
{
    const char *texts[] = {"", "1", "1/", "/1", "-1/1", "100000000/0", "0/100000000", NULL};
    for (const char **text = texts; *text; text++)
        assert_false(lsn_parse(*text, &(uint64_t){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_label_gives_its_start_checkpoint_and_timeline),
        cmocka_unit_test(test_malformed_positions_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
