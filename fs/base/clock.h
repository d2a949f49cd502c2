/* Time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Times beyond the year 2262, or before 1678, saturate. */
static inline int64_t clock_join(int64_t seconds, int64_t nanoseconds)
{
    if (seconds >= INT64_MAX / SECOND)
        return INT64_MAX;
    return seconds <= INT64_MIN / SECOND ? INT64_MIN : seconds * SECOND + nanoseconds;
}

static inline struct timespec clock_split(int64_t time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return clock_join(now.tv_sec, now.tv_nsec);
}

/* For intervals: never goes back. */
static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* For comparing with a file's time stamps. */
static inline int64_t clock_wall(void)
{
    return clock_read(CLOCK_REALTIME);
}

/* A signal may cut the sleep short. */
static inline void clock_sleep(int64_t duration)
{
    struct timespec span = clock_split(duration);
    nanosleep(&span, NULL);
}
