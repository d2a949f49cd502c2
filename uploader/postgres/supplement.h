/* What another tool's copy of a running cluster needs to be a backup: the label, the map, the WAL
 * and a whole pg_control, in a directory that is laid over the restored copy. */
#pragma once

#include "postgres/server.h"

struct supplement {
    const char *path;
    struct source *data;
    struct source *wal;
    int directory; /* -1 at the start */
    bool was_made;
    struct stat owner;    /* of the data directory */
    struct bytes written; /* the paths of what was made in it, each ended by a NUL */

    /* Known once it is written. */
    uint64_t system_identifier;
    uint64_t bytes;
};

/* Checks that `data` is the server's data directory, and makes the directory `path` if need be.
 * Call it before any thread starts, and supplement_close even on failure. */
int supplement_open(struct supplement *supplement, const struct server *server, const char *data,
                    const char *path, bool strict, struct failure *why);

/* Stops the server's backup, and writes it all, the label last. After a 0 it is on the drives. */
int supplement_write(struct supplement *supplement, struct task *task, struct server *server,
                     struct failure *why);

/* Removes what it made, unless it is to `keep` that. */
void supplement_close(struct supplement *supplement, bool keep);
