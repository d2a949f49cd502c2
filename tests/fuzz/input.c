#include "input.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATOR "\n%%\n"

void check_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

char *text_of(const void *data, size_t size)
{
    char *text = calloc(1, size + 1);
    CHECK(text);
    return size > 0 ? memcpy(text, data, size) : text;
}

struct parts parts_of(const uint8_t *data, size_t size)
{
    struct parts parts = {0};
    for (const uint8_t *end = data + size; data < end && parts.count < PARTS_MAX;) {
        const uint8_t *name_end = memchr(data, '\n', end - data);
        if (!name_end)
            break;
        const uint8_t *contents = name_end + 1;
        const uint8_t *separator = memmem(contents, end - contents, SEPARATOR, strlen(SEPARATOR));
        size_t length = (separator ? separator : end) - contents;
        parts.items[parts.count++] =
            (struct part){text_of(data, name_end - data), text_of(contents, length), length};
        data = separator ? separator + strlen(SEPARATOR) : end;
    }
    return parts;
}

const struct part *parts_find(const struct parts *parts, const char *path)
{
    size_t length = strlen(path);
    for (const struct part *part = parts->items; part < parts->items + parts->count; part++) {
        size_t tail = strlen(part->name);
        if (tail <= length && strcmp(path + length - tail, part->name) == 0)
            return part;
    }
    return NULL;
}

void parts_free(struct parts *parts)
{
    for (size_t at = 0; at < parts->count; at++) {
        free(parts->items[at].name);
        free(parts->items[at].data);
    }
}
