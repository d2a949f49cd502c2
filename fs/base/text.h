/* Questions about strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The length of the UTF-8 character that starts `text`, or 0 if it is not valid. */
size_t text_utf8_length(const char *text);

/* FNV-1a, continued from `seed`. Inode numbers are derived from it, so it may never change. */
uint64_t text_hash(uint64_t seed, const char *text);

/* Finds what a mistyped word stood for. Start from {.typed = word} and offer every candidate;
 * `best` stays NULL if none is close. */
struct suggestion {
    const char *typed;
    const char *best;
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* If normalised `path` is `top` or lies beneath it, the rest of it ("" or "a/b").
 * Otherwise NULL. */
const char *path_beneath(const char *path, const char *top);
