#include "unit.h"

#include "archive/format/hash.h"
#include "archive/push/extent_map.h"
#include "archive/read/spans.h"
#include "base/arith.h"

#define PAGE ((uint64_t)PAGE_BYTES)

static void assert_next_extent(struct slice *extents, uint64_t offset, uint64_t length)
{
    struct extent extent;
    assert_true(extent_next(extents, &extent));
    assert_int_equal(extent.offset, offset);
    assert_int_equal(extent.length, length);
}

TEST(test_runs_are_widened_to_pages_merged_and_cut_at_the_end)
{
    struct extent_map map = {.file_size = 5 * PAGE + 1, .step = PAGE};
    extent_map_add(&map, 100, 200);
    extent_map_add(&map, PAGE + 4096, 2 * PAGE);
    extent_map_add(&map, 5 * PAGE, 7 * PAGE);
    extent_map_add(&map, 9 * PAGE, 10 * PAGE);
    AUTO_BYTES struct bytes extents = {0};
    extent_map_end(&map, &extents);
    struct slice rest = bytes_slice(&extents);
    assert_next_extent(&rest, 0, 2 * PAGE);
    assert_next_extent(&rest, 5 * PAGE, 1);
    assert_int_equal(rest.size, 0);
}

TEST(test_too_many_holes_cost_only_the_smallest)
{
    struct extent_map map = {.file_size = 100 * GIB, .step = PAGE};
    extent_map_add(&map, 0, PAGE);
    for (uint64_t run = 0; run < 2 * MAX_EXTENTS; run++)
        extent_map_add(&map, GIB + 2 * run * PAGE, GIB + (2 * run + 1) * PAGE);
    AUTO_BYTES struct bytes extents = {0};
    extent_map_end(&map, &extents);
    struct slice rest = bytes_slice(&extents);
    assert_next_extent(&rest, 0, PAGE);
    assert_next_extent(&rest, GIB, (4 * MAX_EXTENTS - 1) * PAGE);
    assert_int_equal(rest.size, 0);
}

static void assert_span(const struct span *span, uint64_t file_offset, uint32_t frame_offset,
                        uint32_t size, bool ends_file)
{
    assert_int_equal(span->file_offset, file_offset);
    assert_int_equal(span->frame_offset, frame_offset);
    assert_int_equal(span->size, size);
    assert_int_equal(span->ends_file, ends_file);
}

TEST(test_spans_follow_extents_across_frames)
{
    AUTO_BYTES struct bytes extents = {0};
    extent_add(&extents, (struct extent){0, 2 * PAGE});
    extent_add(&extents, (struct extent){9 * PAGE, 10});
    struct span_cutter cutter;
    span_cutter_init(&cutter);
    struct entry entry = {
        .path = "file", .target = "", .data_offset = 1024, .extents = bytes_slice(&extents)};
    assert_int_equal(span_cutter_add(&cutter, &entry, &entry), 0);

    AUTO_BYTES struct bytes cut = {0};
    span_cutter_cut(&cutter, 512, &cut);
    span_cutter_cut(&cutter, 512 + PAGE, &cut);
    span_cutter_cut(&cutter, 2 * PAGE, &cut);
    const struct span *spans = (const struct span *)cut.data;
    assert_int_equal(cut.size, 3 * sizeof(*spans));
    assert_span(&spans[0], 0, 512, PAGE, false);
    assert_span(&spans[1], PAGE, 0, PAGE, false);
    assert_span(&spans[2], 9 * PAGE, PAGE, 10, true);
    assert_null(span_cutter_drop(&cutter));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_runs_are_widened_to_pages_merged_and_cut_at_the_end),
        cmocka_unit_test(test_too_many_holes_cost_only_the_smallest),
        cmocka_unit_test(test_spans_follow_extents_across_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
