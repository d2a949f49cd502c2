#include "source/source.h"

#include "base/cleanup.h"
#include "scratch.h"
#include "source/listing.h"

static struct identity identity_of(const char *name)
{
    struct statx attributes;
    assert_int_equal(source_stat(AT_FDCWD, name, &attributes), 0);
    return source_identity(&attributes);
}

TEST(test_no_path_leads_through_a_symlink_or_upwards)
{
    put_file("top/inside", "");
    put_file("outside/secret", "");
    assert_int_equal(symlink("../outside", "top/link"), 0);
    AUTO_CLOSE int top = open("top", O_PATH);
    assert_int_equal(source_locate(top, "link/secret", NULL, NULL), -ESTALE);
    assert_int_equal(source_locate(top, "../outside/secret", NULL, NULL), -ESTALE);
    assert_int_equal(source_locate(top, "..", NULL, NULL), -ESTALE);
    assert_int_equal(source_locate(top, "/", NULL, NULL), -ESTALE);
    struct statx attributes;
    AUTO_CLOSE int link = source_locate(top, "link", NULL, &attributes);
    assert_true(link >= 0 && S_ISLNK(attributes.stx_mode));
}

TEST(test_a_file_that_became_a_fifo_is_stale_and_never_opened)
{
    put_file("file", "");
    struct identity file = identity_of("file");
    struct source *source;
    struct failure why;
    assert_int_equal(source_open(".", false, &source, &why), 0);
    AUTO_CLOSE int fd = source_open_file(source, source_root(source), "file", &file, NULL);
    assert_true(fd >= 0);
    assert_int_equal(unlink("file") || mkfifo("file", 0600), 0);
    assert_int_equal(source_open_file(source, source_root(source), "file", &file, NULL), -ESTALE);
    assert_int_equal(source_open_file(source, source_root(source), "file", NULL, NULL), -ESTALE);
    source_close(source);
}

TEST(test_a_listing_is_whole_or_refused)
{
    put_file("b", "");
    put_file("a", "");
    struct listing listing;
    AUTO_CLOSE int directory = open(".", O_RDONLY);
    assert_int_equal(listing_read(directory, 3, &listing), -E2BIG);
    assert_int_equal(listing_read(directory, 4, &listing), 0);
    listing_sort(&listing);
    assert_int_equal(listing.count, 4);
    assert_true(listing_is_dot(&listing.entries[1]));
    assert_string_equal(listing.entries[2].name, "a");
    listing_free(&listing);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(test_no_path_leads_through_a_symlink_or_upwards),
        SCRATCH_TEST(test_a_file_that_became_a_fifo_is_stale_and_never_opened),
        SCRATCH_TEST(test_a_listing_is_whole_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
