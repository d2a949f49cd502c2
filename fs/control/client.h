/* Finding running mounts, runs and pushes, and giving them orders. */
#pragma once

#include <sys/types.h>

#include "base/failure.h"
#include "control/protocol.h"

/* A socket, and what its name claims. */
struct endpoint {
    char name[80];
    pid_t pid;
    uint64_t device;
    uid_t owner; /* that it must have; -1 for any */
};

struct endpoints {
    struct endpoint *items; /* the caller frees it */
    size_t count;
};

/* Every socket in this network namespace, by process id. Returns 0, or -errno and why. */
int control_list(struct endpoints *endpoints, struct failure *why);

/* The socket of `target`: a mountpoint, or a process id. Returns 0, or -errno and why. */
int control_find(const char *target, struct endpoint *endpoint, struct failure *why);

/* Waits a few seconds at most. Returns 0, or -errno and why: -ESRCH if the process has ended or is
 * not who the name claims, -EACCES if it is another user's. The status's texts are terminated. */
int control_ask(const struct endpoint *endpoint, struct order order, struct status *status,
                struct failure *why);
