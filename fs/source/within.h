/* Whether a place for our own output is part of a source. */
#pragma once

#include "source/source.h"

/* Whether `path`, which exists and is absolute and without symlinks, is the source or lies beneath
 * it, under that name or through any bind mount. True if that cannot be told. */
bool source_contains(const struct source *source, const char *path);
