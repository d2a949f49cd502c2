/* Spaces work out to a rate. Pure: times are clock_now() values that the caller passes in. */
#pragma once

#include <stdint.h>

#include "base/clock.h"

/* Lost time that may be made up for: enough to ride out a late wake-up, and 2.5% of two seconds. */
#define PACE_CREDIT (50 * MILLISECOND)

/* Given when the work was `due`, returns when the next is, after `bytes` went at `now`. */
static inline int64_t pace_next(int64_t due, int64_t now, uint64_t bytes, uint64_t rate)
{
    int64_t from = due > now - PACE_CREDIT ? due : now - PACE_CREDIT;
    return from + (int64_t)((double)bytes * (double)SECOND / (double)rate);
}
