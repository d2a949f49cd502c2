/* Results, for people and for scripts. */
#pragma once

#include <jansson.h>

#include "archive/format/manifest.h"

/* One value on one line of standard output. */
void print_json(const json_t *value);

/* Sets `key` to bytes from a file system. JSON cannot hold invalid UTF-8, so such a text is given
 * with escapes, and exactly in hexadecimal under KEY_hex. */
void json_set_bytes(json_t *object, const char *key, const char *text);
void json_set_count(json_t *object, const char *key, uint64_t count);

json_t *json_of_backup(const struct backup_summary *summary);

/* With the escapes of messages, so that it can neither forge a line nor drive the terminal. */
void print_escaped(const char *text);

struct contents_text {
    char text[64];
};

/* "12 entries, 1.5 GiB" for a tree, and otherwise only the size. */
struct contents_text format_contents(enum backup_kind kind, uint64_t entries, uint64_t bytes);
