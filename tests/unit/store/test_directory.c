/* The contract of store.h, held against the directory store. */
#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "store/store.h"

/* Each test runs inside a new directory, with a store in "store". */
static char scratch[64];
static struct store *store;
static struct failure why;

static int open_store(const char *path, enum store_opening opening, struct store **opened)
{
    struct store_options options = store_default_options();
    return store_open(path, &options, opening, opened, &why);
}

static int set_up(void **state __attribute__((unused)))
{
    snprintf(scratch, sizeof(scratch), "/var/tmp/quietfs-store-XXXXXX");
    return !mkdtemp(scratch) || chdir(scratch) || open_store("store/", STORE_CREATE, &store);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int tear_down(void **state __attribute__((unused)))
{
    store_close(store);
    return chdir("/") || nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *key, const char *text)
{
    assert_int_equal(store_put(store, key, text, strlen(text), STORE_REPLACE, &why), 0);
}

static void assert_content(const char *key, const char *expected)
{
    AUTO_FREE char *data = NULL;
    size_t size;
    assert_int_equal(store_load(store, key, 100, &data, &size, &why), 0);
    assert_int_equal(size, strlen(expected));
    assert_string_equal(data, expected);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

struct seen {
    char keys[256]; /* each as "<key>" */
    int count;
};

static int note_object(void *context, const struct store_object *object)
{
    struct seen *seen = context;
    size_t length = strlen(seen->keys);
    snprintf(seen->keys + length, sizeof(seen->keys) - length, "<%s>", object->key);
    seen->count++;
    return 0;
}

static struct seen list(const char *folder, enum store_depth depth)
{
    struct seen seen = {""};
    assert_int_equal(store_list(store, folder, depth, note_object, &seen, &why), 0);
    return seen;
}

TEST(test_a_store_is_private_and_may_be_opened_again)
{
    struct store *other;
    struct stat status;
    assert_int_equal(mkdir("empty", 0755), 0);
    assert_int_equal(open_store("empty", STORE_CREATE, &other), 0);
    assert_true(store_is_directory(other, &status));
    assert_int_equal(status.st_mode & 0777, 0700);
    store_close(other);
    put("a", "1");
    assert_int_equal(open_store("store", STORE_CREATE, &other), 0);
    store_close(other);
    assert_int_equal(open_store("new//deep/store", STORE_CREATE, &other), 0);
    store_close(other);
}

TEST(test_other_directories_are_left_alone)
{
    struct store *other;
    assert_int_equal(open_store(".", STORE_CREATE, &other), -ENOTEMPTY);
    assert_false(exists(".quietfs-store"));
    assert_int_equal(open_store("missing", STORE_EXISTING, &other), -ENOENT);
    assert_false(exists("missing"));
}

TEST(test_put_if_absent_keeps_the_first)
{
    assert_int_equal(store_put(store, "a/b", "1", 1, STORE_IF_ABSENT, &why), 0);
    assert_int_equal(store_put(store, "a/b", "2", 1, STORE_IF_ABSENT, &why), -EEXIST);
    assert_string_equal(why.text, "cannot write store/a/b: it exists already");
    assert_content("a/b", "1");
    put("a/b", "");
    assert_content("a/b", "");
}

TEST(test_reads_tell_missing_from_short_from_large)
{
    char data[8], *whole;
    struct store_object object;
    put("a", "12345");
    assert_int_equal(store_get(store, "a", 3, data, 3, &why), -ENODATA);
    assert_int_equal(store_get(store, "a", UINT64_MAX, data, 3, &why), -ENODATA);
    assert_int_equal(store_get(store, "b", 0, data, 3, &why), -ENOENT);
    assert_int_equal(store_stat(store, "a/b", &object, &why), -ENOENT);
    assert_int_equal(store_load(store, "a", 4, &whole, &(size_t){0}, &why), -EFBIG);
    assert_int_equal(store_stat(store, "a", &object, &why), 0);
    assert_int_equal(object.size, 5);
    assert_in_range(store_now(store), object.modified, clock_wall());
}

TEST(test_nothing_outside_the_store_is_reached)
{
    struct store_object object;
    assert_int_equal(mkdir("outside", 0700) || mknod("outside/file", S_IFREG | 0600, 0), 0);
    assert_int_equal(symlink("../outside", "store/link") || mkfifo("store/fifo", 0600), 0);
    assert_int_equal(store_delete(store, "../outside/file", &why), -EINVAL);
    assert_int_equal(store_delete(store, "link/file", &why), 0);
    assert_int_equal(store_put(store, "link/new", "", 0, STORE_REPLACE, &why), -ENOTDIR);
    assert_int_equal(store_stat(store, "fifo", &object, &why), -EINVAL);
    assert_int_equal(store_stat(store, "link", &object, &why), -EINVAL);
    assert_int_equal(list("", STORE_RECURSIVE).count + list("link/", STORE_RECURSIVE).count, 0);
    assert_true(exists("outside/file"));
}

static int delete_object(void *context, const struct store_object *object)
{
    return store_delete(context, object->key, &why);
}

TEST(test_listings_by_depth_and_deleting_from_them)
{
    put("a/b/c", "1");
    put("a/d", "2");
    assert_string_equal(list("", STORE_ONE_LEVEL).keys, "<a/>");
    assert_string_equal(list("a/b/", STORE_RECURSIVE).keys, "<a/b/c>");
    assert_int_equal(list("", STORE_RECURSIVE).count, 2);
    assert_int_equal(list("missing/", STORE_RECURSIVE).count, 0);
    assert_int_equal(store_list(store, "", STORE_RECURSIVE, delete_object, store, &why), 0);
    assert_false(exists("store/a"));
}

struct part_job {
    struct store_upload *upload;
    const char *data;
    size_t size;
    unsigned index;
    int error;
};

static void *send_part(void *argument)
{
    struct part_job *job = argument;
    job->error =
        store_upload_part(job->upload, job->index, job->data, job->size, &(struct failure){""});
    return NULL;
}

static void upload_at_once(const char *data, size_t size, size_t part_size)
{
    struct store_upload *upload;
    assert_int_equal(store_upload_begin(store, "big", part_size, &upload, &why), 0);
    struct part_job jobs[3];
    pthread_t threads[COUNT_OF(jobs)];
    for (unsigned i = 0; i < COUNT_OF(jobs); i++) {
        size_t start = i * part_size;
        jobs[i] = (struct part_job){upload, data + start, min_u64(part_size, size - start), i};
        assert_int_equal(pthread_create(&threads[i], NULL, send_part, &jobs[i]), 0);
    }
    for (unsigned i = 0; i < COUNT_OF(jobs); i++)
        assert_int_equal(pthread_join(threads[i], NULL) || jobs[i].error, 0);
    assert_int_equal(store_upload_complete(upload, &why), 0);
}

TEST(test_parts_and_ranges_of_any_alignment_keep_their_bytes)
{
    const size_t size = 10 * MIB + 4097, part_sizes[] = {5 * MIB, 5 * MIB + 1, 4 * MIB};
    AUTO_FREE char *data = aligned_alloc(STORE_ALIGNMENT, 11 * MIB);
    AUTO_FREE char *copy = aligned_alloc(STORE_ALIGNMENT, 11 * MIB);
    unsigned seed = 1;
    for (size_t i = 0; i <= size; i++)
        data[i] = (char)rand_r(&seed);
    for (size_t round = 0; round < COUNT_OF(part_sizes); round++) {
        const char *start = data + round / 2;
        upload_at_once(start, size, part_sizes[round]);
        for (int i = 0; i < 8; i++) {
            size_t offset = i < 2 ? 0 : rand_r(&seed) % size;
            size_t length = i < 4 ? size - offset : rand_r(&seed) % (size - offset);
            assert_int_equal(store_get(store, "big", offset, copy + i % 2, length, &why), 0);
            assert_true(memcmp(copy + i % 2, start + offset, length) == 0);
        }
    }
}

TEST(test_an_upload_with_a_gap_leaves_nothing)
{
    for (size_t first_size = 0; first_size < 2; first_size++) {
        struct store_upload *upload;
        assert_int_equal(store_upload_begin(store, "a/b", 2, &upload, &why), 0);
        assert_int_equal(first_size ? store_upload_part(upload, 0, "1", 1, &why) : 0, 0);
        assert_int_equal(store_upload_part(upload, 1, "34", 2, &why), 0);
        assert_int_equal(store_upload_complete(upload, &why), -EINVAL);
        assert_false(exists("store/a"));
    }
}

static int abort_unfinished(void *context, const struct store_unfinished *upload)
{
    note_object(context, &(struct store_object){upload->key});
    return store_abort_unfinished(store, upload, &why);
}

TEST(test_an_unfinished_upload_is_no_object_and_can_be_aborted_by_others)
{
    struct store_upload *upload;
    struct seen seen = {""};
    assert_int_equal(store_upload_begin(store, "a/b.lz4", 1, &upload, &why), 0);
    assert_int_equal(store_upload_part(upload, 0, "1", 1, &why), 0);
    assert_int_equal(list("", STORE_RECURSIVE).count, 0);
    assert_int_equal(store_list_unfinished(store, "", abort_unfinished, &seen, &why), 0);
    assert_string_equal(seen.keys, "<a/b.lz4>");
    assert_int_equal(store_upload_complete(upload, &why), -ESTALE);
    assert_false(exists("store/a"));
}

TEST(test_after_a_cancel_only_cleaning_up_works)
{
    struct store_upload *upload;
    put("a/old", "1");
    assert_int_equal(store_upload_begin(store, "a/new", 1, &upload, &why), 0);
    store_cancel(store);
    assert_int_equal(store_upload_part(upload, 0, "1", 1, &why), -ECANCELED);
    assert_int_equal(store_put(store, "a/late", "", 0, STORE_REPLACE, &why), -ECANCELED);
    store_upload_abort(upload);
    assert_int_equal(store_delete(store, "a/old", &why), 0);
    assert_false(exists("store/a"));
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(test_a_store_is_private_and_may_be_opened_again),
        IN_SCRATCH(test_other_directories_are_left_alone),
        IN_SCRATCH(test_put_if_absent_keeps_the_first),
        IN_SCRATCH(test_reads_tell_missing_from_short_from_large),
        IN_SCRATCH(test_nothing_outside_the_store_is_reached),
        IN_SCRATCH(test_listings_by_depth_and_deleting_from_them),
        IN_SCRATCH(test_parts_and_ranges_of_any_alignment_keep_their_bytes),
        IN_SCRATCH(test_an_upload_with_a_gap_leaves_nothing),
        IN_SCRATCH(test_an_unfinished_upload_is_no_object_and_can_be_aborted_by_others),
        IN_SCRATCH(test_after_a_cancel_only_cleaning_up_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
