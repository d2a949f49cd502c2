#include "source/listing.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BATCH_BYTES = 32 * 1024
};

/* A listing while it grows. */
struct builder {
    struct listing *listing;
    size_t entries_room;
    size_t names_room;
    size_t names_used;
};

static void *with_room(void *array, size_t *room, size_t needed, size_t item_size)
{
    if (needed <= *room)
        return array;
    void *larger = reallocarray(array, 2 * needed, item_size);
    if (larger)
        *room = 2 * needed;
    return larger;
}

static int add(struct builder *builder, const struct dirent64 *found)
{
    struct listing *listing = builder->listing;
    size_t size = strlen(found->d_name) + 1;
    char *names = with_room(listing->names, &builder->names_room, builder->names_used + size, 1);
    if (!names)
        return -ENOMEM;
    listing->names = names;
    struct listing_entry *entries =
        with_room(listing->entries, &builder->entries_room, listing->count + 1, sizeof(*entries));
    if (!entries)
        return -ENOMEM;
    listing->entries = entries;
    entries[listing->count++] =
        (struct listing_entry){.inode = found->d_ino, .type = found->d_type};
    memcpy(names + builder->names_used, found->d_name, size);
    builder->names_used += size;
    return 0;
}

static int gather(int directory, size_t limit, struct builder *builder)
{
    _Alignas(struct dirent64) char batch[BATCH_BYTES];
    if (lseek(directory, 0, SEEK_SET) < 0)
        return -errno;
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(getdents64(directory, batch, sizeof(batch)))) > 0) {
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *found = (const void *)(batch + at);
            int error = builder->listing->count < limit ? add(builder, found) : -E2BIG;
            if (error)
                return error;
            at += found->d_reclen;
        }
    }
    return got < 0 ? -errno : 0;
}

int listing_read(int directory, size_t limit, struct listing *listing)
{
    *listing = (struct listing){0};
    struct builder builder = {.listing = listing};
    int error = gather(directory, limit, &builder);
    if (error) {
        listing_free(listing);
        return error;
    }
    const char *name = listing->names;
    for (size_t i = 0; i < listing->count; i++) {
        listing->entries[i].name = name;
        name += strlen(name) + 1;
    }
    return 0;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct listing_entry *)a)->name, ((const struct listing_entry *)b)->name);
}

void listing_sort(struct listing *listing)
{
    if (listing->count > 1)
        qsort(listing->entries, listing->count, sizeof(*listing->entries), by_name);
}

void listing_free(struct listing *listing)
{
    free(listing->entries);
    free(listing->names);
    *listing = (struct listing){0};
}
