/* The headers of a pax archive, in GNU tar's dialect. Pure.
 *
 * libarchive cannot do this job: it wants each member's data to pass through it, on one thread,
 * and it recodes names by the locale. Nothing here reads tar; restores go by the index. */
#pragma once

#include "archive/format/entry.h"

enum {
    PAX_BLOCK = 512,
    PAX_END_SIZE = 2 * PAX_BLOCK, /* the zeros that end an archive */
};

/* Appends all that precedes the entry's data, in whole blocks. The data is to be padded to a whole
 * block too. A socket gives nothing, since tar has no type for it. */
void pax_header(const struct entry *entry, struct bytes *out);
