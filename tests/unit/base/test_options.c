#include "base/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "unit.h"

struct target {
    bool force;
    uint64_t size;
    int mode;
    const char *name;
    struct option_texts paths;
};

static const struct option_spec SPECS[] = {
    {"force", OPTION_FLAG, offsetof(struct target, force), .letter = 'f'},
    {"read_size", OPTION_SIZE, offsetof(struct target, size), "SIZE", NULL, KIB, MIB},
    {"mode", OPTION_CHOICE, offsetof(struct target, mode), "on|off|auto"},
    {"name", OPTION_TEXT, offsetof(struct target, name), "NAME", .letter = 'n'},
    {"path", OPTION_TEXTS, offsetof(struct target, paths), "PATH"},
    {"x-*", OPTION_IGNORED},
    {0},
};

#define TABLES(target) ((struct option_table[]){{SPECS, (target)}, {0}})

static void assert_refused(const char *text, const char *message)
{
    char list[64];
    struct target target;
    struct failure why;
    snprintf(list, sizeof(list), "%s", text);
    assert_true(options_parse_list(TABLES(&target), list, &why) < 0);
    assert_string_equal(why.text, message);
}

TEST(test_a_list_sets_each_option)
{
    char list[] = "force,,x-systemd.after=a,read_size=4k, mode=AUTO,name=a\\,b=c";
    struct target target = {0};
    struct failure why;
    assert_int_equal(options_parse_list(TABLES(&target), list, &why), 0);
    assert_true(target.force);
    assert_int_equal(target.size, 4096);
    assert_int_equal(target.mode, 2);
    assert_string_equal(target.name, "a,b=c");
}

TEST(test_a_mistake_is_named_with_its_way_out)
{
    assert_refused("readsize=4k", "unknown option 'readsize'; did you mean 'read_size'?");
    assert_refused("zebra", "unknown option 'zebra'; --help lists the options");
    assert_refused("x_a", "unknown option 'x_a'; --help lists the options");
    assert_refused("read_size", "option 'read_size' needs a value: read_size=SIZE");
    assert_refused("read_size=2M", "bad value '2M' for read_size: the most is 1 MiB");
    assert_refused("read_size=1", "bad value '1' for read_size: the least is 1 KiB");
    assert_refused("mode=o", "bad value 'o' for mode: use one of on|off|auto");
    assert_refused("force=maybe", "bad value 'maybe' for force: use yes or no");
}

TEST(test_flags_may_stand_among_operands_but_not_in_the_command)
{
    char list[] = "mode=off";
    char *words[] = {"quietfs", "a",  "-fnx", "--path", "p",  "-", "--path=q",
                     "-o",      list, "--",   "ls",     "-l", NULL};
    struct target target = {0};
    struct arguments arguments;
    struct failure why;
    assert_int_equal(options_parse_arguments(TABLES(&target), TABLES(&target), COUNT_OF(words) - 1,
                                             words, &arguments, &why),
                     0);
    assert_true(target.force && target.mode == 1 && target.paths.count == 2);
    assert_string_equal(target.name, "x");
    assert_int_equal(arguments.count, 2);
    assert_string_equal(arguments.operands[1], "-");
    assert_string_equal(arguments.command[1], "-l");
    arguments_join(&arguments);
    assert_int_equal(arguments.count, 4);
    assert_string_equal(arguments.operands[3], "-l");
    free(target.paths.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_list_sets_each_option),
        cmocka_unit_test(test_a_mistake_is_named_with_its_way_out),
        cmocka_unit_test(test_flags_may_stand_among_operands_but_not_in_the_command),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
