/* What a push does about a path that changed, vanished or could not be read: it warns, counts and
 * records, or fails. Thread-safe. */
#pragma once

#include "archive/push/plan.h"

struct notes {
    /* Fixed. */
    const char *root; /* the source */
    bool is_tree;
    bool keep_going;
    const struct push_plan *plan;

    atomic_uint_fast64_t changed;
    atomic_uint_fast64_t unreadable;
};

/* Where an entry is on this machine. The caller frees it. NULL if memory ran out. */
char *notes_full_path(const struct notes *notes, const char *path);

/* Appends the note to `records`, unless the plan excuses it or it fails the push. */
int notes_take(struct notes *notes, const struct note *note, struct bytes *records,
               struct failure *why);

/* The same for whatever befell a file while it was read, if anything did. */
int notes_take_outcome(struct notes *notes, const struct open_file *file, struct bytes *records,
                       struct failure *why);
