#include "unit.h"

#include "archive/read/batch.h"

static bool survives(struct extent first, struct extent second, uint32_t frame_size)
{
    AUTO_BYTES struct bytes kept = {0};
    AUTO_BYTES struct bytes encoded = {0};
    extent_add(&kept, first);
    extent_add(&kept, second);
    struct record record = {
        .type = RECORD_DELTA,
        .delta = {100, bytes_slice(&kept), {.stored_size = 1, .size = frame_size}}};
    record_encode(&record, &encoded);
    struct slice body = bytes_slice(&encoded);
    slice_take(&body, RECORD_HEAD_SIZE);
    return record_decode(body, &record);
}

TEST(test_kept_pages_lie_in_order_within_the_stretch_and_fill_the_frame)
{
    struct extent first = {10, 20};
    assert_true(survives(first, (struct extent){90, 10}, 30));
    assert_false(survives(first, (struct extent){90, 10}, 31));
    assert_false(survives(first, (struct extent){91, 10}, 30));
    assert_false(survives(first, (struct extent){29, 10}, 30));
    assert_false(survives(first, (struct extent){90, 0}, 20));
}

TEST(test_kept_pages_are_cut_where_files_meet)
{
    char files[3];
    const struct span all[] = {
        {&files[0], 500, 0, 30}, {&files[1], 0, 30, 20}, {&files[2], 0, 50, 50}};
    const struct span expected[] = {{&files[0], 500, 0, 5},
                                    {&files[0], 520, 5, 10},
                                    {&files[1], 0, 15, 20},
                                    {&files[2], 40, 35, 10}};
    AUTO_BYTES struct bytes covered = {0};
    AUTO_BYTES struct bytes kept = {0};
    AUTO_BYTES struct bytes spans = {0};
    bytes_add(&covered, all, sizeof(all));
    extent_add(&kept, (struct extent){0, 5});
    extent_add(&kept, (struct extent){20, 30});
    extent_add(&kept, (struct extent){90, 10});
    spans_keep(&covered, bytes_slice(&kept), &spans);
    assert_int_equal(ARRAY_COUNT(&spans, struct span), COUNT_OF(expected));
    for (size_t at = 0; at < COUNT_OF(expected); at++)
        assert_memory_equal((struct span *)spans.data + at, &expected[at],
                            offsetof(struct span, ends_file));
}

static bool add(struct batch *batch, unsigned link, uint64_t offset)
{
    struct frame_place place = {.offset = offset, .stored_size = 100, .size = 10};
    return batch_add_piece(batch, link, &place, (struct extent){0, 10}, 500);
}

TEST(test_near_frames_of_one_link_share_a_request_that_fits_the_buffer)
{
    struct batch batch = {0};
    assert_true(add(&batch, 0, 0) && add(&batch, 1, 0) && add(&batch, 0, 0) && add(&batch, 0, 200));
    assert_int_equal(ARRAY_COUNT(&batch.ranges, struct batch_range), 2);
    assert_true(add(&batch, 0, GIB));
    assert_int_equal(ARRAY_COUNT(&batch.ranges, struct batch_range), 3);
    batch_end_frame(&batch);
    assert_false(add(&batch, 1, 100));
    assert_int_equal(batch.stored_size, 500);
    assert_int_equal(batch.size, 50);
    batch_free(&batch);
}

TEST(test_lone_frame_takes_what_does_not_fit_as_late_ranges)
{
    struct batch batch = {0};
    assert_true(add(&batch, 0, 0) && add(&batch, 0, 350));
    assert_false(batch.has_late_ranges);
    assert_true(add(&batch, 1, 0) && add(&batch, 0, 350) && add(&batch, 1, 400));
    assert_true(add(&batch, 1, 500));
    const struct batch_range *ranges = (const struct batch_range *)batch.ranges.data;
    assert_int_equal(ARRAY_COUNT(&batch.ranges, struct batch_range), 3);
    assert_true(!ranges[0].is_late && ranges[1].is_late && ranges[2].is_late);
    assert_int_equal(ranges[1].size, 500);
    assert_int_equal(batch.stored_size, 450);
    batch_free(&batch);
}

TEST(test_paths_are_ordered_as_a_walk_meets_them)
{
    const char *walk[] = {"", "\x01", "a", "a/\x01", "a/z", "a\x01", "a-b", "a0", "\xff"};
    for (size_t a = 0; a < COUNT_OF(walk); a++) {
        for (size_t b = 0; b < COUNT_OF(walk); b++) {
            int order = path_order(walk[a], walk[b]);
            assert_true((order < 0) == (a < b) && (order > 0) == (a > b));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kept_pages_lie_in_order_within_the_stretch_and_fill_the_frame),
        cmocka_unit_test(test_kept_pages_are_cut_where_files_meet),
        cmocka_unit_test(test_near_frames_of_one_link_share_a_request_that_fits_the_buffer),
        cmocka_unit_test(test_lone_frame_takes_what_does_not_fit_as_late_ranges),
        cmocka_unit_test(test_paths_are_ordered_as_a_walk_meets_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
