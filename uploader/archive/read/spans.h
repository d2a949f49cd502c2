/* Works out which bytes of a frame belong where in which file. Pure. */
#pragma once

#include <sys/queue.h>

#include "archive/format/entry.h"

struct span {
    void *file; /* as given to span_cutter_add */
    uint64_t file_offset;
    uint32_t frame_offset;
    uint32_t size;
    bool ends_file;
};

/* The files whose data is still to come. */
struct span_cutter {
    STAILQ_HEAD(, awaited_file) files;
    uint64_t position; /* of the next frame in the stream */
    uint64_t weight;   /* about the memory that the files take, with a copy of each entry */
};

void span_cutter_init(struct span_cutter *cutter);

/* The entry must have data, after that of the one before and in frames still to come.
 * Returns 0 or -ENOMEM. */
int span_cutter_add(struct span_cutter *cutter, const struct entry *entry, void *file);

/* Appends the spans of the next frame to an array of struct span. If `spans` fails, the files that
 * were left out stay awaited. */
void span_cutter_cut(struct span_cutter *cutter, uint32_t frame_size, struct bytes *spans);

/* Appends the parts of the spans in `covered` that lie in the extents `kept`, as spans of a frame
 * that holds only those extents. None of them ends a file. */
void spans_keep(const struct bytes *covered, struct slice kept, struct bytes *spans);

/* Gives up on one of the files that are awaited, and returns it; NULL when there is none. */
void *span_cutter_drop(struct span_cutter *cutter);
