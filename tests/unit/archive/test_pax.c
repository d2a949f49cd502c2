#include "unit.h"

#include <stdlib.h>

#include "archive/format/pax.h"
#include "base/arith.h"

static bool holds(const struct bytes *header, const char *text)
{
    return memmem(header->data, header->size, text, strlen(text)) != NULL;
}

TEST(test_plain_file_takes_one_block)
{
    AUTO_BYTES struct bytes header = {0};
    pax_header(&(struct entry){.path = "a", .target = "", .mode = S_IFREG}, &header);
    assert_int_equal(header.size, PAX_BLOCK);
    assert_string_equal(header.data, "./a");
}

TEST(test_what_ustar_cannot_hold_goes_into_records)
{
    AUTO_BYTES struct bytes extents = {0};
    AUTO_BYTES struct bytes header = {0};
    extent_add(&extents, (struct extent){0, 8 * GIB});
    pax_header(&(struct entry){.path = "a",
                               .target = "",
                               .mode = S_IFREG,
                               .uid = 1 << 21,
                               .mtime = {-1, 250000000},
                               .size = 8 * GIB,
                               .extents = bytes_slice(&extents)},
               &header);
    assert_true(holds(&header, "19 size=8589934592\n"));
    assert_true(holds(&header, "15 uid=2097152\n"));
    assert_true(holds(&header, "22 mtime=-0.750000000\n"));
}

TEST(test_record_counts_its_own_digits_at_every_length)
{
    char path[1100] = "";
    for (size_t length = 99; length < sizeof(path); length++) {
        AUTO_BYTES struct bytes header = {0};
        memset(path, 'n', length);
        pax_header(&(struct entry){.path = path, .target = "", .mode = S_IFIFO}, &header);
        const char *record = (const char *)header.data + PAX_BLOCK;
        assert_int_equal(strtoul(record, NULL, 10), strcspn(record, "\n") + 1);
        assert_int_equal(header.size % PAX_BLOCK, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_plain_file_takes_one_block),
        cmocka_unit_test(test_what_ustar_cannot_hold_goes_into_records),
        cmocka_unit_test(test_record_counts_its_own_digits_at_every_length),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
