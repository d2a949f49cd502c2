#include "mirror/single.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"

static uint64_t directory_number(const struct statx *file)
{
    return file->stx_ino == 1 ? 2 : 1;
}

int single_stat(const struct source *source, bool of_directory, struct statx *attributes)
{
    int error = source_stat_single(source, attributes);
    if (error || !of_directory)
        return error;
    attributes->stx_ino = directory_number(attributes);
    attributes->stx_mode = S_IFDIR | (ACCESSPERMS & ~(S_IWUSR | S_IWGRP | S_IWOTH));
    attributes->stx_nlink = 2;
    attributes->stx_size = attributes->stx_blocks = 0;
    return 0;
}

int single_find(const struct source *source, const char *name, struct statx *attributes)
{
    return text_equal(name, source_single_name(source)) ? source_stat_single(source, attributes)
                                                        : -ENOENT;
}

int single_list(const struct source *source, struct listing *listing)
{
    struct statx file;
    int error = source_stat_single(source, &file);
    if (error)
        return error;
    const struct listing_entry entries[] = {
        {".", directory_number(&file), DT_DIR},
        {"..", directory_number(&file), DT_DIR},
        {source_single_name(source), file.stx_ino, DT_REG},
    };
    *listing = (struct listing){malloc(sizeof(entries)), sizeof(entries) / sizeof(*entries)};
    if (!listing->entries) {
        listing->count = 0;
        return -ENOMEM;
    }
    memcpy(listing->entries, entries, sizeof(entries));
    return 0;
}
