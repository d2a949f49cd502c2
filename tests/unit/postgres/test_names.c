#include "unit.h"

#include "postgres/names.h"

TEST(test_relation_files_are_known_in_every_kind_of_directory)
{
    struct relation_file file;
    assert_true(relation_file_parse("global/1262", &file));
    assert_true(file.number_length == 4 && file.segment == 0 && !file.is_init_fork);
    assert_true(relation_file_parse("base/5/16384_fsm.12", &file));
    assert_true(file.number_length == 5 && file.segment == 12);
    assert_true(relation_file_parse("pg_tblspc/16385/PG_15_202209061/5/7_init", &file));
    assert_true(file.is_init_fork);
}

TEST(test_other_files_have_no_pages)
{
    const char *paths[] = {"pg_xact/0000",
                           "base/5",
                           "base/5/pg_filenode.map",
                           "base/5/1.",
                           "base/5/1.0",
                           "base/5/1.4294967296",
                           "base/5/1_vm_vm",
                           "base/5/1.bak",
                           "base/5/1/2",
                           "copy/base/5/1",
                           "16384",
                           "pg_tblspc/1/other/5/1",
                           NULL};
    for (const char **path = paths; *path; path++)
        assert_false(relation_file_parse(*path, &(struct relation_file){0}));
}

TEST(test_names_are_left_out_only_where_the_server_puts_them)
{
    assert_true(name_is_left_out("base/5/t3_16384_vm.1"));
    assert_true(name_is_left_out("pg_tblspc/1/PG_18_1/pgsql_tmp"));
    assert_true(name_is_left_out("backup_label"));
    assert_false(name_is_left_out("notes/backup_label"));
    assert_false(name_is_left_out("notes/t3_16384"));
    assert_false(name_is_left_out("backup_labels"));
    assert_true(name_is_emptied("pg_wal"));
    assert_false(name_is_emptied("pg_stat"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_relation_files_are_known_in_every_kind_of_directory),
        cmocka_unit_test(test_other_files_have_no_pages),
        cmocka_unit_test(test_names_are_left_out_only_where_the_server_puts_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
