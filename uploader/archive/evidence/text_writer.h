/* Stores an object whose size is not known beforehand, a part at a time. Not thread-safe. */
#pragma once

#include "archive/format/manifest.h"
#include "store/store.h"

/* Set the first three, and leave the rest zeros. */
struct text_writer {
    struct store *store;
    struct key key;
    size_t part_size;

    struct bytes part;
    struct store_upload *upload; /* once there is more than one part */
    unsigned parts_sent;
    uint64_t size;
    struct sha256 sum;
};

/* Appends `text` and empties it. */
int text_write(struct text_writer *writer, struct bytes *text, struct failure *why);

/* Makes the object exist. */
int text_writer_finish(struct text_writer *writer, struct object_sum *sum, struct failure *why);

/* Discards an object that was not finished. */
void text_writer_free(struct text_writer *writer);
