#include "mirror/readers.h"

#include "unit.h"

#define SUITS(words) command_suits_window(words, sizeof(words))

TEST(test_only_one_pass_programs_with_small_reads_get_a_window)
{
    assert_true(SUITS("/usr/bin/tar\0-cf\0backup.tar\0base"));
    assert_true(SUITS("sha256sum\0file"));
    assert_false(SUITS("pgbackrest\0backup"));
    assert_true(SUITS("dd\0if=file\0bs=10k"));
    assert_false(SUITS("dd\0if=file\0bs=1M"));
    assert_false(SUITS("guitar"));
    assert_false(command_suits_window("", 0));
}

TEST(test_tar_with_large_records_reads_directly)
{
    assert_false(SUITS("tar\0-b\0"
                       "2048\0-c\0."));
    assert_false(SUITS("tar\0-cb2048\0."));
    assert_false(SUITS("tar\0cfb\0out.tar\0"
                       "2048\0."));
    assert_false(SUITS("tar\0-c\0--blocking-factor=2048\0."));
    assert_false(SUITS("tar\0-c\0--record-size\0"
                       "1M\0."));
    assert_true(SUITS("tar\0-b\0"
                      "20\0-c\0."));
}

TEST(test_no_thread_is_refused_twice_in_a_row)
{
    struct readers *readers = readers_create();
    assert_true(reader_try_refuse(readers, 7));
    assert_false(reader_try_refuse(readers, 7));
    reader_admit(readers, 7);
    assert_true(reader_try_refuse(readers, 7));
    readers_destroy(readers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_one_pass_programs_with_small_reads_get_a_window),
        cmocka_unit_test(test_tar_with_large_records_reads_directly),
        cmocka_unit_test(test_no_thread_is_refused_twice_in_a_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
