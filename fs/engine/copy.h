/* cached=copy: takes the pages that are cached from the cache, since a direct read of a dirty page
 * first writes it back. They are copied from a mapping, which neither promotes them nor starts the
 * kernel's read-ahead. */
#pragma once

#include <stdbool.h>

#include "engine/transfer.h"

/* Whether the file is read directly, from a file system whose cache is known to be the truth. */
bool copy_is_possible(const struct engine_file *file);

/* Whether some of the transfer is cached, and may be copied. One cheap system call. */
bool copy_is_wanted(const struct transfer *transfer);

/* Does the whole transfer, with `read_gap` for each part that is not cached, and returns its
 * result. -EAGAIN means that copying cannot be trusted or done, as when the file is being cut:
 * the transfer must then be read as if nothing were cached. */
ssize_t copy_read(const struct transfer *transfer, ssize_t (*read_gap)(const struct transfer *gap));
