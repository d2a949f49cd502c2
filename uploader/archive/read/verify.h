/* Reads a backup back, to check it or to pass its stream on. */
#pragma once

#include "archive/format/manifest.h"
#include "archive/read/fetcher.h"

/* Checks every byte of every object but the attachments, and every page against its hash.
 * A `witness`, unless NULL, sees the same entries, notes and frames. It must ask for the data of
 * every entry that has any, and leave the frames as they are. */
int verify(struct task *task, const struct manifest *manifest, uint64_t downloads,
           const struct fetch_client *witness, struct failure *why);

/* Writes the stream to `fd`. No byte is written before its frame is checked. */
int cat(struct task *task, const struct manifest *manifest, uint64_t downloads, int fd,
        struct failure *why);

/* Checks the objects that a restore does not need: the page hashes and SHA256SUMS. */
int verify_spare_objects(struct store *store, const struct manifest *manifest, struct failure *why);
