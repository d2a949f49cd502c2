/* One line of the audit log. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct record {
    int64_t opened, closed; /* clock_wall times */
    const char *path;
    const char *process; /* "" if it is not known */
    pid_t pid;
    const char *user; /* NULL if it has no name */
    uid_t uid;
    uint64_t size;
    uint64_t bytes;
    uint64_t zeroed;
    uint64_t errors;
    bool changed;
    const char *sha256; /* or NULL */
};

/* A JSON object and a newline. */
void record_print(const struct record *record, FILE *out);
