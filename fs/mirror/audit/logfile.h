/* The file that an audit log goes to. Thread-safe. */
#pragma once

#include "mirror/audit/record.h"
#include "source/source.h"

struct logfile;

/* Refuses a `path` that lies in the source, and warns of one that shares its file system.
 * `skips_nested` says that other file systems beneath the source are no part of it.
 * Writes nothing. Returns 0, or -errno and why. */
int logfile_check_place(const char *path, struct source *source, bool skips_nested,
                        struct failure *why);

/* Creates the file for its owner alone, or goes on at its end. Returns 0, or -errno and why. */
int logfile_open(const char *path, struct logfile **logfile, struct failure *why);
void logfile_close(struct logfile *logfile);

/* Adds a whole line or nothing. These two return false, with a message, if they fail, and so does
 * every later call. */
bool logfile_add(struct logfile *logfile, const struct record *record);
bool logfile_sync(struct logfile *logfile);

bool logfile_has_failed(struct logfile *logfile);
