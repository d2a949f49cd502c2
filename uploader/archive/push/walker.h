/* Goes through a source, each directory before its contents and those in byte order of names. */
#pragma once

#include "archive/format/record.h"
#include "base/options.h"
#include "source/source.h"

#define WALK_MAX_DEPTH 4096

struct walk_rules {
    struct option_texts excludes;
    bool one_file_system;
    const struct stat *store; /* a directory to leave out, or NULL */
};

struct walk_item {
    const char *path;
    struct statx attributes; /* of `fd` */
    int fd; /* open for reading if it is a regular file, which the visitor may take with take_fd */
};

/* A result other than 0 ends the walk and is returned. */
struct walk_visitor {
    void *context;
    bool attributes_only; /* no file is opened for reading */
    int (*visit)(void *context, struct walk_item *item, struct failure *why);
    int (*note)(void *context, const struct note *note, struct failure *why);
};

int walk(struct source *source, const struct walk_rules *rules, const struct walk_visitor *visitor,
         struct failure *why);
