/* A directory for one test, which is its working directory until the teardown removes it. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit.h"

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, scratch_leave)

static inline int scratch_enter(void **state)
{
    char path[] = "/var/tmp/quietfs-unit-XXXXXX"; /* /tmp may have no direct I/O */
    return !mkdtemp(path) || !(*state = strdup(path)) || chdir(path);
}

static inline int scratch_remove(const char *path, const struct stat *attributes, int type,
                                 struct FTW *place)
{
    (void)attributes, (void)type, (void)place;
    return remove(path);
}

static inline int scratch_leave(void **state)
{
    int error = chdir("/") || nftw(*state, scratch_remove, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return error;
}

static inline void make_parents(const char *path)
{
    char parent[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
        mkdir(parent, 0700);
    }
}

static inline void put_file(const char *path, const char *text)
{
    make_parents(path);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    assert_int_equal(fclose(file), 0);
}
