/* A file, a directory or a block device that a command only looks at, reached through a source so
 * that looking moves no access time. */
#pragma once

#include "source/source.h"

struct subject {
    struct source *source; /* the directory or device, or the directory that holds the file */
    char *name;            /* in that source; "" for the source itself */
};

/* Returns 0, or -errno and why, and then leaves nothing to close. */
int subject_open(const char *path, struct subject *subject, struct failure *why);
void subject_close(struct subject *subject);
