/* Numbers, sizes and durations as people write them. Parsers take the whole string and return 0,
 * -EINVAL or -ERANGE. They do not depend on the locale. */
#pragma once

#include <stdint.h>

/* Decimal digits only. */
int parse_count(const char *text, uint64_t *count);

/* "4096", "512k", "1.5G", "4 MiB", "4MB": every unit is a power of 1024, in either case. */
int parse_size(const char *text, uint64_t *bytes);

/* "0.5" (seconds), "10ms", "30s", "5m", "12h", "30d", "2w". */
int parse_duration(const char *text, int64_t *nanoseconds);

struct size_text {
    char text[24];
};

/* "512 B", "4 MiB", "1.5 GiB". For use in an argument list: format_size(n).text. */
struct size_text format_size(uint64_t bytes);
