#include "mirror/numbering.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/text.h"

enum {
    SLOTS = 1 << 16, /* a file system needs one for each 2^32 numbers that it spreads over */
    PROBES = 32,
};

/* The whole digest behind each tag in use. */
struct numbering {
    _Atomic uint64_t digests[SLOTS];
};

struct numbering *numbering_create(void)
{
    return calloc(1, sizeof(struct numbering));
}

void numbering_destroy(struct numbering *numbering)
{
    free(numbering);
}

static uint64_t combine(uint64_t a, uint64_t b)
{
    return text_hash(text_hash(a, "") + b, "") | 1;
}

uint64_t numbering_space_at(const char *path)
{
    return text_hash(0, path) | 1;
}

uint64_t numbering_space_within(uint64_t directory_space, uint64_t device)
{
    return combine(directory_space, device);
}

static uint64_t tag_of(uint64_t digest)
{
    return digest >> 33;
}

bool numbering_map(struct numbering *numbering, uint64_t space, uint64_t *inode)
{
    if (space == 0)
        return true;
    uint64_t digest = combine(space, *inode >> 32);
    uint64_t tag = tag_of(digest);
    *inode = UINT64_C(1) << 63 | tag << 32 | (*inode & UINT32_MAX);
    for (uint64_t probe = 0; probe < PROBES; probe++) {
        _Atomic uint64_t *slot = &numbering->digests[(tag + probe) % SLOTS];
        uint64_t held = atomic_load(slot);
        if (!held && atomic_compare_exchange_strong(slot, &held, digest))
            return true;
        if (tag_of(held) == tag)
            return held == digest;
    }
    /* Only numbers that are random in all 64 bits fill the table, and so is their lower half. */
    return true;
}
