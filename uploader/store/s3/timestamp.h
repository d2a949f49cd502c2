#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Parses ISO 8601 as AWS writes it, "2025-01-31T12:00:00.000Z", or with an offset, into nanoseconds
 * since 1970. Fractions of a second are dropped. */
bool timestamp_parse(const char *text, int64_t *time);
