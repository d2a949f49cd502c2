/* The names in a directory, read in one go and kept, so that a directory that changes meanwhile
 * still yields each surviving entry exactly once. Not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct listing_entry {
    const char *name;
    uint64_t inode;
    unsigned char type; /* DT_*; may be DT_UNKNOWN */
};

struct listing {
    struct listing_entry *entries; /* as the file system lists them, "." and ".." included */
    size_t count;
    char *names; /* what the entries point into */
};

/* Lists `directory`, which is open for reading, from its start; moves its offset. Returns 0,
 * -E2BIG if it has more than `limit` entries, or another -errno, and then leaves nothing to free.
 */
int listing_read(int directory, size_t limit, struct listing *listing);

/* Sorts the entries in byte order of their names. */
void listing_sort(struct listing *listing);

/* Leaves an empty listing. */
void listing_free(struct listing *listing);

/* Whether the entry is "." or "..". */
static inline int listing_is_dot(const struct listing_entry *entry)
{
    const char *name = entry->name;
    return name[0] == '.' && (name[1] == '\0' || (name[1] == '.' && name[2] == '\0'));
}
