/* Deletes old backups, and what dead pushes left behind. */
#pragma once

#include "archive/prune/retention.h"
#include "store/store.h"

enum prune_action {
    PRUNE_KEEP,
    PRUNE_DELETE,
    PRUNE_CLEAR, /* the leftovers of a dead push */
    PRUNE_SPARE, /* a push that is running */
};

struct prune_options {
    struct retention retention;
    bool dry_run;
    void (*report)(void *context, enum prune_action action, const struct push_id *push);
    void *context;
};

/* Touches only keys of the stored layout. Leaves damaged backups alone, and
 * fails once it has done the rest. */
int prune(struct store *store, const struct prune_options *options, struct failure *why);
