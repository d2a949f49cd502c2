/* The file of defaults: one "name = value" a line, with the names of -o. */
#pragma once

#include "base/options.h"

/* Reads `path`, or if that is NULL $QUIETFS_CONFIG, or else /etc/quietfs.conf if there is one. Call
 * it after the command line has been parsed: options that the tables mark as given keep their
 * values. Returns 0, or -errno and why, which names the line. */
int config_load(const char *path, const struct option_table *tables, struct failure *why);

/* The same for a file's `text`, which it cuts up. `path` is for messages. */
int config_parse(char *text, const char *path, const struct option_table *tables,
                 struct failure *why);
