/* Goes through the lines of an object of any size, in bounded memory. Not thread-safe. */
#pragma once

#include "archive/format/manifest.h"
#include "store/store.h"

/* Set the first three, and leave the rest zeros. */
struct text_reader {
    struct store *store;
    struct key key;
    struct object_sum expected;

    struct bytes buffer;
    size_t taken; /* of the buffer */
    uint64_t fetched;
    struct sha256 sum;
};

/* Gives the next line with its newline, valid until the next call; at the end, an empty one. The
 * object's checksum is compared when its last bytes arrive. */
int text_read_line(struct text_reader *reader, struct slice *line, struct failure *why);

/* Reads what is left, only for the checksum. */
int text_skip_rest(struct text_reader *reader, struct failure *why);

/* Says that the object is damaged, and returns -EBADMSG. */
int text_is_damaged(const struct text_reader *reader, const char *problem, struct failure *why);

void text_reader_free(struct text_reader *reader);
#define AUTO_TEXT_READER __attribute__((cleanup(text_reader_free)))
