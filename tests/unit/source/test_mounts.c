#include "source/mounts.h"

#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "scratch.h"

TEST(test_mount_paths_are_unescaped_and_damaged_lines_passed_over)
{
    put_file("mountinfo", "36 25 9:0 / /my\\040dat\\134 rw shared:1 - ext4 /dev/md0 rw,stripe=512\n"
                          "37 - \n"
                          "38 36 0:41 / /mnt/quiet ro - fuse.quietfs /dat ro");
    struct mount_table table;
    AUTO_CLOSE int fd = open("mountinfo", O_RDONLY);
    assert_int_equal(mount_table_read(fd, &table), 0);
    assert_int_equal(table.count, 2);
    assert_string_equal(table.entries[0].path, "/my dat\\");
    assert_int_equal(table.entries[0].device, makedev(9, 0));
    assert_string_equal(table.entries[1].type, MIRROR_FS_TYPE);
    mount_table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(test_mount_paths_are_unescaped_and_damaged_lines_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
