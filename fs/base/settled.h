/* A file is settled when it has been unchanged for 10 seconds. Its next change is then sure to
 * move its change time, however coarse its file system's clock. */
#pragma once

#include <stdbool.h>

#include "base/clock.h"

/* Both are clock_wall times. */
static inline bool is_settled(int64_t changed, int64_t at)
{
    return changed <= at - 10 * SECOND;
}
