#include "base/text.h"

#include "base/message.h"
#include "unit.h"

TEST(test_a_name_cannot_forge_a_line_or_drive_the_terminal)
{
    char out[64];
    assert_string_equal(message_escape("a\nb\x1b[2J", out, sizeof(out)), "a\\x0ab\\x1b[2J");
    assert_string_equal(message_escape("caf\xc3\xa9 \xff\xc2\x9b", out, sizeof(out)),
                        "caf\xc3\xa9 \\xff\\xc2\\x9b");
    assert_string_equal(message_escape("abc\n", out, 6), "abc");
}

TEST(test_overlong_cut_and_surrogate_forms_are_not_utf8)
{
    assert_int_equal(text_utf8_length("\xf0\x9f\x98\x80"), 4);
    assert_int_equal(text_utf8_length("\xc0\xaf"), 0);
    assert_int_equal(text_utf8_length("\xe2\x82"), 0);
    assert_int_equal(text_utf8_length("\xed\xa0\x80"), 0);
}

TEST(test_a_path_is_beneath_whole_names_only)
{
    assert_string_equal(path_beneath("/dat/a/b", "/dat"), "a/b");
    assert_string_equal(path_beneath("/dat", "/dat"), "");
    assert_string_equal(path_beneath("/dat", "/"), "dat");
    assert_null(path_beneath("/data", "/dat"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_name_cannot_forge_a_line_or_drive_the_terminal),
        cmocka_unit_test(test_overlong_cut_and_surrogate_forms_are_not_utf8),
        cmocka_unit_test(test_a_path_is_beneath_whole_names_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
