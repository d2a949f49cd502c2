/* Whether a place for our own output is part of a source. */
#pragma once

#include "source/source.h"

/* Whether `path`, which exists and is absolute and without symlinks, is the source or lies beneath
 * it, under that name or through any bind mount. True if that cannot be told. */
bool source_contains(const struct source *source, const char *path);

/* The real path of the file, or else of the directory that it would be made in. The caller frees
 * it. NULL, with errno, if there is neither. */
char *output_place(const char *path);

/* For the file `path`, called `what`, which need not exist. Returns 0, or -EINVAL and why if its
 * place is in the source. */
int source_refuse_inside(const struct source *source, const char *what, const char *path,
                         struct failure *why);
