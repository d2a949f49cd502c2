/* Puts this process, and all that it starts, behind the foreground. */
#pragma once

#include "control/settings.h"

/* Call it before any thread starts: priorities belong to threads, and are inherited. It never
 * raises a priority, and what it cannot do is a warning. */
void priority_lower(const struct process_settings *settings);

/* For a process that has just called setsid. With autogroups, a session of its own would give it a
 * full share again, whatever its nice value. */
void priority_lower_session(void);

/* The nice value whose share of a CPU is nearest to `weight`, from 1 to 100. Pure. */
int nice_for_weight(uint64_t weight);
