/* The directory that a pull writes into. Paths resolve beneath it and never through a symlink, so
 * nothing in a backup can lead out of it. Thread-safe, given one parent_cache for each thread. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "archive/format/entry.h"
#include "base/failure.h"

struct destination {
    /* Fixed once open. */
    char path[PATH_MAX];
    int root;
    bool overwrite;
    bool was_made;
    bool may_inherit_acls; /* from a directory that was there before */

    /* Of the one thread that makes directories: descriptors on the other file systems that it met,
     * as an array of struct mount_met. */
    struct bytes mounts;

    atomic_uint temporary_names;
    atomic_bool said_owners;
    atomic_uint_fast64_t incomplete; /* entries that could not be restored in full */
};

/* Makes the directory if need be. Unless `may_hold_files`, refuses one that is not empty. */
int destination_open(struct destination *destination, const char *path, bool may_hold_files,
                     bool overwrite, struct failure *why);

/* Removes the directory again if it was made for a pull that `failed` before writing anything. */
void destination_close(struct destination *destination, bool failed);

int destination_check_space(const struct destination *destination, uint64_t bytes, uint64_t files,
                            struct failure *why);

/* Makes all that was written durable. */
int destination_sync(const struct destination *destination, struct failure *why);

/* Says "cannot VERB DESTINATION/PATH: ERROR", and returns `error`. */
int destination_failure(const struct destination *destination, int error, const char *verb,
                        const char *path, struct failure *why);

/* The directory that was last written into. All zeros is an empty one. */
struct parent_cache {
    struct bytes path;
    bool is_open;
    int fd;
};

void parent_cache_free(struct parent_cache *cache);

/* An O_PATH descriptor, which stays the cache's, of the directory that holds `path`; or -errno. */
int destination_parent(const struct destination *destination, struct parent_cache *cache,
                       const char *path);

/* Makes a directory that only its owner may enter, until its attributes are set. When overwriting,
 * it replaces anything else of that name. Returns 1 if it was there already, else 0 or -errno. */
int destination_make_directory(struct destination *destination, struct parent_cache *cache,
                               const char *path);

/* The name under which a file is made. It is a temporary one when overwriting, so that the old file
 * stays until the new one is whole; and for a file that `looks_whole` before it is. */
struct draft_name {
    char text[NAME_MAX + 2];
    bool is_temporary;
};

struct draft_name destination_draft_name(struct destination *destination, const char *path,
                                         bool looks_whole);

/* Gives a draft its final name, or else removes it. Returns 0 or -errno. */
int destination_publish(const struct destination *destination, int parent,
                        const struct draft_name *draft, const char *path);
