/* Checks a backup that has evidence. */
#pragma once

#include "archive/format/manifest.h"
#include "archive/task.h"

bool has_evidence(const struct manifest *manifest);

/* Does all that `verify` does, and in the same pass hashes each stored file again. After a 0, every
 * object and the manifest's summary are the ones that custody.json vouches for, and that has the
 * SHA-256 which the manifest gives. */
int verify_evidence(struct task *task, const struct manifest *manifest, uint64_t downloads,
                    struct failure *why);
