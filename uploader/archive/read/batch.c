#include "archive/read/batch.h"

/* A batch ends at any of these, so that data which compresses well, and small files, still spread
 * over all the workers. */
#define MAX_CONTENTS (64 * MIB)
#define MAX_TEXT MIB
#define MAX_SPANS 1024
#define MAX_PIECES 8192

/* Downloading this much in vain takes less time than another request. */
#define MAX_GAP (256 * KIB)

static struct batch_range *range_to_extend(const struct batch *batch, unsigned link,
                                           const struct frame_place *stored)
{
    struct batch_range *ranges = (struct batch_range *)batch->ranges.data;
    for (size_t at = ARRAY_COUNT(&batch->ranges, struct batch_range); at-- > 0;) {
        struct batch_range *range = &ranges[at];
        if (range->link != link)
            continue;
        bool is_near = range->object == stored->object && stored->offset >= range->offset &&
                       stored->offset <= range->offset + range->size + MAX_GAP;
        return is_near ? range : NULL;
    }
    return NULL;
}

static void add_piece(struct batch *batch, struct batch_piece piece)
{
    piece.to = batch->open.size;
    bytes_add(&batch->pieces, &piece, sizeof(piece));
    batch->open.size += piece.size;
    batch->size += piece.size;
}

/* Makes it reach to the end of `stored`, if there is room. */
static bool extend(struct batch *batch, struct batch_range *range, const struct frame_place *stored,
                   size_t capacity)
{
    size_t size = max_u64(range->size, stored->offset + stored->stored_size - range->offset);
    size_t others = range->is_late ? 0 : batch->stored_size - range->size;
    if (others + size > capacity)
        return false;
    if (!range->is_late)
        batch->stored_size = others + size;
    range->size = size;
    return true;
}

bool batch_add_piece(struct batch *batch, unsigned link, const struct frame_place *stored,
                     struct extent part, size_t capacity)
{
    size_t number = ARRAY_COUNT(&batch->ranges, struct batch_range);
    struct batch_range *near = range_to_extend(batch, link, stored);
    if (near && extend(batch, near, stored, capacity)) {
        number = (size_t)(near - (struct batch_range *)batch->ranges.data);
    } else {
        struct batch_range fresh = {link, stored->object, stored->offset};
        if (near || batch->has_late_ranges || !extend(batch, &fresh, stored, capacity)) {
            if (batch->frames.size > 0)
                return false;
            batch->has_late_ranges = fresh.is_late = true;
            fresh.size = stored->stored_size;
        }
        bytes_add(&batch->ranges, &fresh, sizeof(fresh));
    }
    add_piece(batch, (struct batch_piece){number, *stored, .from = (uint32_t)part.offset,
                                          .size = (uint32_t)part.length});
    return true;
}

void batch_add_text(struct batch *batch, struct slice text)
{
    add_piece(batch, (struct batch_piece){PIECE_OF_TEXT, .from = (uint32_t)batch->text.size,
                                          .size = (uint32_t)text.size});
    bytes_add(&batch->text, text.data, text.size);
}

void batch_end_frame(struct batch *batch)
{
    size_t pieces = ARRAY_COUNT(&batch->pieces, struct batch_piece);
    size_t spans = ARRAY_COUNT(&batch->spans, struct span);
    batch->open.piece_count = pieces - batch->open.first_piece;
    batch->open.span_count = spans - batch->open.first_span;
    if (batch->open.piece_count > 0)
        bytes_add(&batch->frames, &batch->open, sizeof(batch->open));
    batch->open = (struct batch_frame){.first_piece = pieces, .first_span = spans};
}

bool batch_is_full(const struct batch *batch, unsigned times)
{
    return batch->size / times >= MAX_CONTENTS || batch->text.size / times >= MAX_TEXT ||
           ARRAY_COUNT(&batch->spans, struct span) / times >= MAX_SPANS ||
           ARRAY_COUNT(&batch->pieces, struct batch_piece) / times >= MAX_PIECES;
}

bool batch_has_failed(const struct batch *batch)
{
    return batch->ranges.failed || batch->pieces.failed || batch->frames.failed ||
           batch->spans.failed || batch->text.failed;
}

void batch_clear(struct batch *batch)
{
    batch->ranges.size = batch->pieces.size = batch->frames.size = batch->spans.size = 0;
    batch->text.size = batch->findings.size = 0;
    batch->open = (struct batch_frame){0};
    batch->stored_size = batch->size = 0;
    batch->has_late_ranges = false;
}

void batch_free(struct batch *batch)
{
    bytes_free(&batch->ranges);
    bytes_free(&batch->pieces);
    bytes_free(&batch->frames);
    bytes_free(&batch->spans);
    bytes_free(&batch->text);
    bytes_free(&batch->findings);
}
