/* Text that grows. Start from {0}. If memory runs out, `failed` is set and later additions do
 * nothing, so one check at the end is enough. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/message.h"

struct string {
    char *data; /* ends in a NUL, unless it is NULL */
    size_t size, capacity;
    bool failed;
};

void string_add(struct string *string, const void *data, size_t size);
void string_print(struct string *string, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds `text` with all but the unreserved characters of RFC 3986 as %XX. A path keeps its '/'. */
void string_add_encoded(struct string *string, const char *text);
void string_add_path(struct string *string, const char *text);

/* Adds "name=value" to a query or form. Signing needs them added in order of name. */
void string_add_parameter(struct string *string, const char *name, const char *value);

/* Adds a whole file. Returns 0, -EFBIG past `limit` bytes, or another -errno. */
int string_add_file(struct string *string, const char *path, size_t limit);

/* Never NULL. */
const char *string_text(const struct string *string);

/* Wipes the text, which may be a secret, and leaves the string as new. */
void string_free(struct string *string);

#define AUTO_STRING __attribute__((cleanup(string_free)))
