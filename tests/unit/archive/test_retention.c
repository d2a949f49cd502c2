#include "unit.h"

#include <ctype.h>

#include "archive/prune/retention.h"

enum {
    MAX_BACKUPS = 8
};

/* Each letter is a backup of that source, a nanosecond after the one before; a capital one has
 * unreadable files. `kept` has a dot for each that is deleted. */
static void assert_kept(struct retention retention, const char *history, const char *kept)
{
    struct backup_summary backups[MAX_BACKUPS] = {0};
    size_t count = strlen(history);
    for (size_t at = 0; at < count; at++) {
        backups[at].source[0] = (char)tolower(history[at]);
        backups[at].unreadable = isupper(history[at]) != 0;
        backups[at].started = (int64_t)at;
    }
    char result[MAX_BACKUPS + 1] = "";
    for (size_t at = 0; at < count; at++)
        result[at] =
            retention_keeps(&retention, backups, count, at, (int64_t)count) ? history[at] : '.';
    assert_string_equal(result, kept);
}

TEST(test_no_rule_keeps_everything)
{
    assert_kept((struct retention){0}, "aaa", "aaa");
}

TEST(test_each_source_is_counted_by_itself)
{
    assert_kept((struct retention){.count = 2}, "baaaba", "b..aba");
}

TEST(test_either_rule_is_enough)
{
    assert_kept((struct retention){.count = 1, .age = 3}, "aaaaa", "..aaa");
    assert_kept((struct retention){.count = 3, .age = 1}, "aaaaa", "..aaa");
}

TEST(test_newest_complete_backup_always_stays)
{
    assert_kept((struct retention){.count = 1}, "AaaAA", "..aAA");
    assert_kept((struct retention){.age = 1}, "bbaA", ".baA");
}

TEST(test_backup_from_the_future_displaces_no_other)
{
    const struct backup_summary backups[] = {{.started = 0}, {.started = INT64_MAX}};
    assert_true(retention_keeps(&(struct retention){.count = 1}, backups, 2, 0, 1));
}

TEST(test_plain_copy_displaces_no_base_backup)
{
    const struct backup_summary backups[] = {{.method = "postgres"}, {.started = 1}};
    assert_true(retention_keeps(&(struct retention){.count = 1}, backups, 2, 0, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_rule_keeps_everything),
        cmocka_unit_test(test_each_source_is_counted_by_itself),
        cmocka_unit_test(test_either_rule_is_enough),
        cmocka_unit_test(test_newest_complete_backup_always_stays),
        cmocka_unit_test(test_backup_from_the_future_displaces_no_other),
        cmocka_unit_test(test_plain_copy_displaces_no_base_backup),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
