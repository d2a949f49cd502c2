/* Which backups `prune` keeps. Pure. */
#pragma once

#include <stdbool.h>

#include "archive/format/manifest.h"

/* A backup stays if either rule asks for it. With both at 0, all stay. */
struct retention {
    uint64_t count;
    int64_t age;
};

/* `backups` are oldest first. Each host's each source is counted by itself. Only later backups
 * decide. One that is incomplete, or dated in the future, does not use up the count, and so never
 * displaces the newest complete one. */
bool retention_keeps(const struct retention *retention, const struct backup_summary *backups,
                     size_t count, size_t which, int64_t now);
