#include "unit.h"

#include "archive/format/record.h"

static struct entry file_at(const char *path)
{
    return (struct entry){.path = path, .target = "", .mode = S_IFREG | 0644};
}

static struct slice body_of(const struct bytes *encoded)
{
    return slice_of(encoded->data + RECORD_HEAD_SIZE, encoded->size - RECORD_HEAD_SIZE);
}

static void encode_sample(struct bytes *encoded)
{
    AUTO_BYTES struct bytes extents = {0};
    AUTO_BYTES struct bytes xattrs = {0};
    extent_add(&extents, (struct extent){PAGE_BYTES, 5});
    xattr_add(&xattrs, (struct xattr){"user.a", slice_of("\0b", 2)});
    struct record record = {.type = RECORD_ENTRY, .entry = file_at("a/\xff")};
    record.entry.size = PAGE_BYTES + 5;
    record.entry.uid = UINT32_MAX;
    record.entry.mtime = (struct timespec){-2, 999999999};
    record.entry.extents = bytes_slice(&extents);
    record.entry.xattrs = bytes_slice(&xattrs);
    record_encode(&record, encoded);
}

TEST(test_entry_survives_encoding)
{
    AUTO_BYTES struct bytes encoded = {0};
    encode_sample(&encoded);
    struct record record;
    struct xattr xattr;
    assert_int_equal(record_body_size(encoded.data), body_of(&encoded).size);
    assert_true(record_decode(body_of(&encoded), &record));
    assert_string_equal(record.entry.path, "a/\xff");
    assert_int_equal(record.entry.uid, UINT32_MAX);
    assert_true(record.entry.mtime.tv_sec == -2);
    assert_int_equal(entry_data_size(&record.entry), 5);
    assert_true(xattr_next(&record.entry.xattrs, &xattr));
    assert_memory_equal(xattr.value.data, "\0b", 2);
}

TEST(test_record_of_any_other_length_is_refused)
{
    AUTO_BYTES struct bytes encoded = {0};
    encode_sample(&encoded);
    size_t whole = body_of(&encoded).size;
    bytes_add_zeros(&encoded, 1);
    struct record record;
    for (size_t size = 0; size <= whole + 1; size++)
        assert_int_equal(record_decode(slice_of(body_of(&encoded).data, size), &record),
                         size == whole);
}

TEST(test_numbers_past_their_limit_or_64_bits_are_refused)
{
    struct slice largest = slice_of_text("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01");
    struct slice beyond = slice_of_text("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02");
    struct slice limited = slice_of_text("\x80\x01");
    assert_true(slice_take_number(&largest, UINT64_MAX) == UINT64_MAX);
    slice_take_number(&beyond, UINT64_MAX);
    slice_take_number(&limited, 127);
    assert_true(beyond.failed && limited.failed);
}

TEST(test_paths_stay_beneath_the_top)
{
    const char *refused[] = {"", "/a", "a/", "a//b", ".", "..", "../a", "a/..", "a/./b"};
    const char *accepted[] = {"a", "...", ".a", "a/..b", "a../b"};
    for (size_t at = 0; at < COUNT_OF(refused); at++) {
        struct entry entry = file_at(refused[at]);
        struct entry link = {
            .path = "a", .target = refused[at], .hard_link = true, .mode = S_IFREG};
        assert_false(entry_is_valid(&entry));
        assert_false(entry_is_valid(&link));
    }
    for (size_t at = 0; at < COUNT_OF(accepted); at++) {
        struct entry entry = file_at(accepted[at]);
        assert_true(entry_is_valid(&entry));
    }
}

TEST(test_extents_must_be_whole_pages_in_order_within_the_file)
{
    const struct extent seconds[] = {{0, PAGE_BYTES},
                                     {PAGE_BYTES + 1, 99},
                                     {PAGE_BYTES, 99},
                                     {PAGE_BYTES, 101},
                                     {PAGE_BYTES, 100}};
    for (size_t at = 0; at < COUNT_OF(seconds); at++) {
        AUTO_BYTES struct bytes extents = {0};
        extent_add(&extents, (struct extent){0, PAGE_BYTES});
        extent_add(&extents, seconds[at]);
        struct entry entry = file_at("a");
        entry.size = PAGE_BYTES + 100;
        entry.extents = bytes_slice(&extents);
        assert_int_equal(entry_is_valid(&entry), at == COUNT_OF(seconds) - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_entry_survives_encoding),
        cmocka_unit_test(test_record_of_any_other_length_is_refused),
        cmocka_unit_test(test_numbers_past_their_limit_or_64_bits_are_refused),
        cmocka_unit_test(test_paths_stay_beneath_the_top),
        cmocka_unit_test(test_extents_must_be_whole_pages_in_order_within_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
