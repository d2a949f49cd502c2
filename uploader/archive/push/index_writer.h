/* Cuts the index's records and the page hashes into small objects, and stores each when it is full.
 * One thread at a time calls it. */
#pragma once

#include "archive/format/codec.h"
#include "archive/format/manifest.h"
#include "archive/task.h"

/* All zeros is one that index_writer_free accepts. */
struct index_writer {
    struct store *store;
    struct manifest *manifest;
    size_t object_size;
    struct codec codec;
    struct buffers buffers;
    size_t filled[SERIES_COUNT];
};

int index_writer_init(struct index_writer *writer, struct task *task, size_t object_size,
                      struct manifest *manifest, struct failure *why);

/* `series` is SERIES_INDEX or SERIES_PAGES. Refuses `data` that is incomplete. */
int index_writer_add(struct index_writer *writer, enum series series, const struct bytes *data,
                     struct failure *why);

/* Stores what is left, and then SHA256SUMS. The manifest must hold every data object by now. */
int index_writer_finish(struct index_writer *writer, struct failure *why);

void index_writer_free(struct index_writer *writer);
