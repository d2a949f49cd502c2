/* Makes an entry of what a descriptor refers to. */
#pragma once

#include <limits.h>
#include <linux/limits.h>

#include "archive/format/entry.h"

/* Holds what the last entry points to. All zeros is a fresh one. */
struct capture {
    struct bytes extents;
    struct bytes xattrs;
    char target[PATH_MAX];
    char xattr_names[XATTR_LIST_MAX];
    uint8_t xattr_value[XATTR_SIZE_MAX];
};

/* The part that needs no I/O: all but extents, extended attributes and a target. */
struct entry entry_from_stat(const char *path, const struct statx *attributes);

/* Fills in that rest. A regular file's `fd` must be open for reading. Returns 0 or -errno. */
int capture_entry(struct capture *capture, int fd, const struct statx *attributes,
                  struct entry *entry);

/* Turns a file's entry into one whose holes are stored as zeros. */
int capture_fill_holes(struct capture *capture, struct entry *entry);

void capture_free(struct capture *capture);
