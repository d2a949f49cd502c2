/* Puts this process, and all that it starts, behind the foreground. */
#pragma once

#include "control/settings.h"

/* Call it before any thread starts: priorities belong to threads, and are inherited. It never
 * raises a priority, and what it cannot do is a warning. */
void priority_lower(const struct process_settings *settings);

/* The nice value whose share of a CPU is nearest to `weight`, from 1 to 100. Pure. */
int nice_for_weight(uint64_t weight);
