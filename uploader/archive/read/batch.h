/* One worker's share of a fetch: ranges of objects to download, and how the frames that a client
 * sees are put together from them. Pure. All zeros is an empty one. */
#pragma once

#include "archive/format/record.h"
#include "archive/read/spans.h"

/* What one request fetches. */
struct batch_range {
    unsigned link; /* of the chain */
    uint32_t object;
    uint64_t offset;
    size_t size;
    bool is_late;    /* there is no room for it until the earlier ones have been used */
    size_t position; /* in the buffer; the downloader's */
};

#define PIECE_OF_TEXT SIZE_MAX

/* Bytes that go from a stored frame, or from the batch's text, into a client's frame. */
struct batch_piece {
    size_t range; /* that holds the stored frame, or PIECE_OF_TEXT */
    struct frame_place stored;
    uint32_t from;
    uint32_t to;
    uint32_t size;
};

struct batch_frame {
    size_t first_piece;
    size_t piece_count;
    size_t first_span;
    size_t span_count;
    uint32_t size;
};

struct batch {
    struct bytes ranges; /* arrays of the structs above */
    struct bytes pieces;
    struct bytes frames;
    struct bytes spans;
    struct bytes text;
    struct bytes findings;
    struct batch_frame open; /* being put together; its counts are set when it ends */
    size_t stored_size;      /* of the ranges that are not late */
    bool has_late_ranges;    /* then the open frame is its only one, and they come last */
    uint64_t size;
};

/* Adds part of a stored frame to the open frame. False, with nothing changed, if the downloads
 * would then exceed `capacity` and the batch has other frames. If it has none, the range is late.
 */
bool batch_add_piece(struct batch *batch, unsigned link, const struct frame_place *stored,
                     struct extent part, size_t capacity);
void batch_add_text(struct batch *batch, struct slice text);

/* Closes the open frame, with the spans added since the last one, unless it has no piece. */
void batch_end_frame(struct batch *batch);

/* Whether it holds `times` as much work as one worker should get at once. */
bool batch_is_full(const struct batch *batch, unsigned times);

/* Whether memory ran out while it was filled. */
bool batch_has_failed(const struct batch *batch);

void batch_clear(struct batch *batch);
void batch_free(struct batch *batch);
