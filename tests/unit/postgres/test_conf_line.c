#include "unit.h"

#include "postgres/conf_line.h"

static void assert_sets(const char *text, const char *name, const char *value)
{
    struct conf_line line;
    assert_true(conf_line_parse(slice_of_text(text), &line));
    assert_string_equal(line.name, name);
    assert_string_equal(line.value, value);
}

TEST(test_every_way_to_write_a_setting)
{
    assert_sets("Data_Directory='/a b'#c", "data_directory", "/a b");
    assert_sets("\tinclude_dir conf.d\r", "include_dir", "conf.d");
    assert_sets("a = 'it''s \\'#\\101\\t\\\\'", "a", "it's '#A\t\\");
    assert_sets("a = ''", "a", "");
    assert_sets("include \"a\\b c\"", "include", "a\\b c");
}

TEST(test_other_lines_set_nothing)
{
    const char *texts[] = {"", "# a = 1", "a", "a =", "a = 'open", "a '\\", "include me too", NULL};
    struct conf_line line;
    for (const char **text = texts; *text; text++)
        assert_false(conf_line_parse(slice_of_text(*text), &line));
}

TEST(test_value_that_does_not_fit_is_not_cut)
{
    char text[PATH_MAX + 8];
    struct conf_line line;
    memset(text, 'x', sizeof(text));
    text[1] = ' ';
    assert_false(conf_line_parse(slice_of(text, sizeof(text)), &line));
    text[2] = text[sizeof(text) - 1] = '\'';
    assert_false(conf_line_parse(slice_of(text, sizeof(text)), &line));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_way_to_write_a_setting),
        cmocka_unit_test(test_other_lines_set_nothing),
        cmocka_unit_test(test_value_that_does_not_fit_is_not_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
