/* Reads a backup back, to check it or to pass its stream on. */
#pragma once

#include "archive/format/manifest.h"
#include "archive/task.h"

/* Checks every byte of every object, and every page against its hash. */
int verify(struct task *task, const struct manifest *manifest, uint64_t downloads,
           struct failure *why);

/* Writes the stream to `fd`. No byte is written before its frame is checked. */
int cat(struct task *task, const struct manifest *manifest, uint64_t downloads, int fd,
        struct failure *why);

/* Checks the objects that a restore does not need: the page hashes and SHA256SUMS. */
int verify_spare_objects(struct store *store, const struct manifest *manifest, struct failure *why);
