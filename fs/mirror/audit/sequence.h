/* Puts what a reader was served of a file into the file's order, so that it can be hashed.
 * Does no I/O itself. Not thread-safe.
 *
 * Bytes that come early are held until their turn, as far as there is room. A hole that the reader
 * skips stands for its zeros. Of a range that comes twice, one coming counts. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "base/arith.h"

/* The kernel's read-ahead reorders a few MiB at most. */
#define SEQUENCE_HELD_MAX (8 * MIB)
#define SEQUENCES_HELD_MAX (64 * MIB)

/* A hole costs the reader nothing, but its zeros take about a second a GiB, while it waits. */
#define SEQUENCE_ZEROS_MAX (16 * GIB)

struct sequence_owner {
    /* Gets the file's bytes, from the first on. */
    void (*take)(void *context, const void *bytes, size_t length);

    /* Where the file's hole at `offset` ends; `offset` if there is none. */
    uint64_t (*hole_end)(void *context, uint64_t offset);

    void *context;
    _Atomic uint64_t *held_by_all; /* 0 at first; those that share it share SEQUENCES_HELD_MAX */
};

struct sequence {
    struct sequence_owner owner;
    uint64_t next;                   /* all before it has been taken */
    uint64_t zeros;                  /* taken for holes */
    bool has_repeats;                /* some range came twice, or must, since it found no room */
    TAILQ_HEAD(pieces, piece) early; /* by offset */
    uint64_t held;
};

void sequence_init(struct sequence *sequence, struct sequence_owner owner);
void sequence_free(struct sequence *sequence);

void sequence_add(struct sequence *sequence, uint64_t offset, const void *bytes, size_t length);

/* Whether exactly the first `size` bytes have come. If so, `take` has now had them all. */
bool sequence_end_at(struct sequence *sequence, uint64_t size);
