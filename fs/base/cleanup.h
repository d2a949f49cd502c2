/* Variables that release what they hold when they go out of scope. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Closes *fd unless it is negative, and leaves -1 there. Keeps errno. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

#define AUTO_CLOSE __attribute__((cleanup(close_fd)))
#define AUTO_FREE __attribute__((cleanup(free_pointer)))
#define AUTO_FCLOSE __attribute__((cleanup(close_stream)))

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* Moves a pointer out of an AUTO_FREE variable, given the variable's address. */
static inline void *take_pointer(void *pointer)
{
    void *taken = *(void **)pointer;
    *(void **)pointer = NULL;
    return taken;
}
