#include "unit.h"

#include <string.h>

#include "base/arith.h"
#include "base/cleanup.h"
#include "control/config.h"
#include "control/settings.h"
#include "engine/settings.h"

struct outcome {
    int error;
    struct engine_settings engine;
    struct failure why;
};

static struct outcome parse(const char *command_line, const char *file)
{
    struct outcome outcome = {0};
    struct process_settings process = {0};
    uint64_t given = 0;
    const struct option_table tables[] = {
        {engine_options, &outcome.engine, &given}, {process_options, &process}, {0}};
    AUTO_FREE char *list = strdup(command_line);
    AUTO_FREE char *text = strdup(file);
    assert_int_equal(options_parse_list(tables, list, &outcome.why), 0);
    outcome.error = config_parse(text, "my.conf", tables, &outcome.why);
    return outcome;
}

TEST(test_reads_as_people_type)
{
    static const char *const files[] = {
        "read_size=4M\nrate=200M\n",
        "read_size = 4M\r\nrate = 200M",
        "read_size = 4M\rrate = 200M\r",
        "\xef\xbb\xbf# defaults\n\n[quietfs]\n\tRead-Size\t=\t4 MiB  \n; rate = 1G\nRATE = "
        "200MB/s\n",
        "read_size: '4M'\nrate \"200M\" # by day\n",
        "read_size = 4M;\nrate\xc2\xa0=\xc2\xa0"
        "200M ; by day\n",
        "rate = 1G\nread_size = 4M\nrate = 200M\nreads = window\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct outcome outcome = parse("", files[i]);
        assert_int_equal(outcome.error, 0);
        assert_int_equal(outcome.engine.read_size, 4 * MIB);
        assert_int_equal(outcome.engine.rate, 200 * MIB);
    }
}

TEST(test_command_line_wins_even_with_a_default_value)
{
    struct outcome outcome = parse("rate=off,strict=no", "rate = auto\nstrict\ndepth = 8\n");
    assert_int_equal(outcome.error, 0);
    assert_int_equal(outcome.engine.rate, RATE_UNLIMITED);
    assert_false(outcome.engine.strict);
    assert_int_equal(outcome.engine.depth, 8);
}

TEST(test_mistake_is_named_with_its_line)
{
    static const char *const cases[][2] = {
        {"\r\n# note\r\ndeph = 4", "my.conf, line 3: unknown option 'deph'; did you mean 'depth'?"},
        {"rate = 200", "my.conf, line 1: bad value '200' for rate: the least is 64K"},
        {"\nrate =", "my.conf, line 2: bad value '' for rate"},
        {"depth", "my.conf, line 1: option 'depth' needs a value"},
        {"depth = 4; rate = 1M", "my.conf, line 1: bad value '4; rate = 1M' for depth"},
        {"[mirror]", "my.conf, line 1: there are no sections"},
        {"config = other", "my.conf, line 1: config is only for the command line"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = parse("rate=1M", cases[i][0]);
        assert_true(outcome.error < 0);
        outcome.why.text[strlen(cases[i][1])] = '\0';
        assert_string_equal(outcome.why.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reads_as_people_type),
        cmocka_unit_test(test_command_line_wins_even_with_a_default_value),
        cmocka_unit_test(test_mistake_is_named_with_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
