#include "archive/read/spans.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

struct awaited_file {
    STAILQ_ENTRY(awaited_file) link;
    void *file;
    size_t weight;
    uint64_t position;    /* of its next byte in the stream */
    struct extent extent; /* what is left of the one that byte is in */
    struct slice later;   /* the extents after that */
    uint8_t extents[];
};

void span_cutter_init(struct span_cutter *cutter)
{
    STAILQ_INIT(&cutter->files);
    cutter->position = cutter->weight = 0;
}

int span_cutter_add(struct span_cutter *cutter, const struct entry *entry, void *file)
{
    struct awaited_file *awaited = calloc(1, sizeof(*awaited) + entry->extents.size);
    if (!awaited)
        return -ENOMEM;
    memcpy(awaited->extents, entry->extents.data, entry->extents.size);
    awaited->file = file;
    awaited->weight = sizeof(*awaited) + sizeof(*entry) + entry_copy_size(entry);
    cutter->weight += awaited->weight;
    awaited->position = entry->data_offset;
    awaited->later = slice_of(awaited->extents, entry->extents.size);
    extent_next(&awaited->later, &awaited->extent);
    STAILQ_INSERT_TAIL(&cutter->files, awaited, link);
    return 0;
}

void *span_cutter_drop(struct span_cutter *cutter)
{
    struct awaited_file *first = STAILQ_FIRST(&cutter->files);
    if (!first)
        return NULL;
    void *file = first->file;
    cutter->weight -= first->weight;
    STAILQ_REMOVE_HEAD(&cutter->files, link);
    free(first);
    return file;
}

void span_cutter_cut(struct span_cutter *cutter, uint32_t frame_size, struct bytes *spans)
{
    uint64_t start = cutter->position;
    cutter->position += frame_size;
    struct awaited_file *first;
    while ((first = STAILQ_FIRST(&cutter->files)) && first->position < cutter->position) {
        struct span *span = bytes_extend(spans, sizeof(*span));
        if (!span)
            return;
        uint64_t size = min_u64(first->extent.length, cutter->position - first->position);
        *span = (struct span){.file = first->file,
                              .file_offset = first->extent.offset,
                              .frame_offset = (uint32_t)(first->position - start),
                              .size = (uint32_t)size};
        first->position += size;
        first->extent.offset += size;
        first->extent.length -= size;
        span->ends_file = first->extent.length == 0 && !extent_next(&first->later, &first->extent);
        if (span->ends_file)
            span_cutter_drop(cutter);
    }
}

void spans_keep(const struct bytes *covered, struct slice kept, struct bytes *spans)
{
    const struct span *all = (const struct span *)covered->data;
    size_t count = ARRAY_COUNT(covered, struct span);
    struct extent extent = {0};
    uint64_t kept_before = 0;
    for (size_t at = 0; at < count && (extent.length > 0 || extent_next(&kept, &extent));) {
        const struct span *span = &all[at];
        uint64_t span_end = (uint64_t)span->frame_offset + span->size;
        uint64_t start = max_u64(span->frame_offset, extent.offset);
        uint64_t end = min_u64(span_end, extent.offset + extent.length);
        struct span part = {span->file, span->file_offset + (start - span->frame_offset),
                            (uint32_t)(kept_before + start - extent.offset),
                            (uint32_t)(end - start)};
        if (start < end)
            bytes_add(spans, &part, sizeof(part));
        if (end == span_end) {
            at++;
        } else {
            kept_before += extent.length;
            extent.length = 0;
        }
    }
}
