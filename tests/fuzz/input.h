/* What every fuzz target has: its entry point, its checks, and ways to take its input apart. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Unlike assert, it is there in every build. */
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
_Noreturn void check_failed(const char *condition, const char *file, int line);

/* A copy followed by a NUL and nothing else, so that a read past it is seen. The caller frees it.
 */
char *text_of(const void *data, size_t size);

enum {
    PARTS_MAX = 64
};

/* An input of several files or replies: each is a line with its name, its contents, and "\n%%\n".
 */
struct parts {
    struct part {
        char *name;
        char *data; /* as text_of gives it */
        size_t size;
    } items[PARTS_MAX];
    size_t count;
};

struct parts parts_of(const uint8_t *data, size_t size);

/* The first part whose name ends `path`, or NULL. */
const struct part *parts_find(const struct parts *parts, const char *path);

void parts_free(struct parts *parts);
#define AUTO_PARTS __attribute__((cleanup(parts_free)))
