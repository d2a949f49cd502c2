#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"
#include "base/clock.h"

/* whole + fraction / scale */
struct decimal {
    uint64_t whole;
    uint64_t fraction;
    uint64_t scale;
};

static int read_digits(const char **text, uint64_t *value)
{
    if (!isdigit((unsigned char)**text))
        return -EINVAL;
    for (*value = 0; isdigit((unsigned char)**text); ++*text) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, **text - '0', value))
            return -ERANGE;
    }
    return 0;
}

/* Leaves *text at the unit. */
static int read_decimal(const char **text, struct decimal *number)
{
    *number = (struct decimal){.scale = 1};
    int error = read_digits(text, &number->whole);
    if (!error && **text == '.') {
        const char *first = ++*text;
        error = read_digits(text, &number->fraction);
        if (*text - first > 9)
            return -EINVAL;
        for (; first < *text; first++)
            number->scale *= 10;
    }
    *text += strspn(*text, " ");
    return error;
}

static int multiply(const struct decimal *number, uint64_t unit, uint64_t *product)
{
    uint64_t part = unit / number->scale * number->fraction +
                    unit % number->scale * number->fraction / number->scale;
    bool overflow = __builtin_mul_overflow(number->whole, unit, product) ||
                    __builtin_add_overflow(*product, part, product);
    return overflow || *product > INT64_MAX ? -ERANGE : 0;
}

int parse_count(const char *text, uint64_t *count)
{
    int error = read_digits(&text, count);
    return error ? error : *text ? -EINVAL : 0;
}

int parse_size(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "kmgtp";
    struct decimal number;
    int error = read_decimal(&text, &number);
    if (error)
        return error;
    uint64_t unit = 1;
    const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;
    if (prefix) {
        unit <<= 10 * (prefix - prefixes + 1);
        text += tolower((unsigned char)text[1]) == 'i' ? 2 : 1;
    }
    if ((*text && strcasecmp(text, "b") != 0) || (unit == 1 && number.scale > 1))
        return -EINVAL;
    return multiply(&number, unit, bytes);
}

int parse_duration(const char *text, int64_t *nanoseconds)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {
        {"", SECOND},         {"ms", MILLISECOND},  {"s", SECOND},         {"m", 60 * SECOND},
        {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND}, {"w", 604800 * SECOND},
    };
    struct decimal number;
    int error = read_decimal(&text, &number);
    for (size_t i = 0; !error && i < COUNT_OF(units); i++) {
        if (strcmp(text, units[i].name) == 0)
            return multiply(&number, units[i].length, (uint64_t *)nanoseconds);
    }
    return error ? error : -EINVAL;
}

struct size_text format_size(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t step = 0;
    uint64_t unit = 1;
    for (; bytes / unit >= 1024; unit *= 1024)
        step++;
    struct size_text size;
    snprintf(size.text, sizeof(size.text), "%.*f %s", bytes % unit ? 1 : 0,
             (double)bytes / (double)unit, names[step]);
    return size;
}
