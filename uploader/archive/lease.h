/* The object by which a running push tells `prune` that its objects are not leftovers, and that
 * it needs its parent. */
#pragma once

#include "archive/format/manifest.h"
#include "archive/task.h"
#include "base/clock.h"

#define LEASE_RENEWAL (60 * SECOND)

/* A lease that is older is dead. Its push gives up at half of this, so the two never overlap. */
#define LEASE_LIFETIME (3600 * SECOND)

struct lease;

/* Writes the lease, which must be the push's first object, and renews it in the background.
 * Fails the task if it is lost. */
int lease_take(struct task *task, const struct backup_summary *backup, struct lease **lease,
               struct failure *why);

/* Stops renewing, and frees `lease`. Unless the task has failed, renews once more first: after a 0,
 * nobody will take the push for dead within half a lifetime. Leaves the object. */
int lease_end(struct lease *lease, struct failure *why);

enum lease_state {
    LEASE_NONE,
    LEASE_DEAD, /* too old, or its process is known to have ended */
    LEASE_LIVE,
};

/* Fills in `parent`, unless that is NULL, if the lease is live and names one. */
int lease_examine(struct store *store, const struct push_id *push, enum lease_state *state,
                  struct push_id *parent, struct failure *why);
