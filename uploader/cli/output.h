/* Results, for people and for scripts. */
#pragma once

#include "archive/format/json.h"
#include "archive/format/manifest.h"

/* One value on one line of standard output. */
void print_json(const json_t *value);

json_t *json_of_backup(const struct backup_summary *summary);

/* With the escapes of messages, so that it can neither forge a line nor drive the terminal. */
void print_escaped(const char *text);

struct contents_text {
    char text[64];
};

/* "12 entries, 1.5 GiB" for a tree, and otherwise only the size. */
struct contents_text format_contents(enum backup_kind kind, uint64_t entries, uint64_t bytes);
